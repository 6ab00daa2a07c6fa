/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What userspace may ask of the query program, which runs in the caller's context. */
#pragma once

enum query {
	QUERY_FILE_ID_LOW,  /* of the caller's mapping at an address */
	QUERY_FILE_ID_HIGH, /* a program returns only 32 bits */
	QUERY_GLOBAL_PID,   /* of the /proc/PID folder that a descriptor names */
	QUERY_TEXT_RELOC,   /* the address of do_no_restart_syscall(), shifted right by the argument
			     */
	QUERY_DATA_RELOC,   /* and that of init_task */
};
