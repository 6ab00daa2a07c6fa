/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What is attached to the events in place of the sources' programs. An attachment cannot be given
 * another program, but an array's slot can, and each event then runs either the old or the new.
 * These call no function, as arm64 allows no tail call beside one before Linux 6.0.
 */
#pragma once

#include "core/state.h"

/* An array holds programs of only one type. */
ARRAY_MAP(sample_program, BPF_MAP_TYPE_PROG_ARRAY, __u32, 1);
ARRAY_MAP(switch_program, BPF_MAP_TYPE_PROG_ARRAY, __u32, 1);
ARRAY_MAP(waking_program, BPF_MAP_TYPE_PROG_ARRAY, __u32, 1);

SEC("perf_event")
int tally_to_sample(void *context)
{
	bpf_tail_call(context, &sample_program, 0);
	return 0;
}

SEC("tp_btf/sched_switch")
int tally_to_switch(void *context)
{
	bpf_tail_call(context, &switch_program, 0);
	return 0;
}

SEC("tp_btf/sched_waking")
int tally_to_waking(void *context)
{
	bpf_tail_call(context, &waking_program, 0);
	return 0;
}
