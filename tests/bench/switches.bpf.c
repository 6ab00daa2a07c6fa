/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The floor for --off-cpu: programs on its two tracepoints that do nothing. */
#include "uapi.h"

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

SEC("tp_btf/sched_switch")
int on_switch(void *context)
{
	(void)context;
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(void *context)
{
	(void)context;
	return 0;
}
