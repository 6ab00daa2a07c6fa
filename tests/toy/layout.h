/* A runtime made for the tests: what its program, its walker and its userspace half agree on. */
#pragma once

#define TOY_FUNCTIONS 2
#define TOY_CODE_BYTES 32 /* of each function */
#define TOY_FRAME_BYTES 32

/* The program's variable toy_table, which it fills in as it runs. */
struct toy_table {
	unsigned long code, version;
	char names[TOY_FUNCTIONS][16];
};

struct toy_layout {
	unsigned long table, code;
};
