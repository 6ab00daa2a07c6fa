/* A dump folder: one file for each interval and format, named HOST-STAMP[.SERIAL].ENDING. */
#pragma once

#include <limits.h>

#include "format/format.h"

#define MAX_HOST 64

struct dump_name {
	uint64_t start;	 /* on the wall clock, in whole seconds' worth of nanoseconds */
	uint32_t serial; /* tells apart those that began in the same second */
	char host[MAX_HOST + 1];
	const struct format *format;
};

typedef VEC(struct dump_name) dump_vec;

/* What a host is called in a file's name. */
void dump_host(const char *name, char host[MAX_HOST + 1]);
const char *dump_name_print(const struct dump_name *dump, char name[NAME_MAX + 1]);
/* Accepts only what dump_name_print() gives. */
must_check bool dump_name_parse(const char *name, struct dump_name *dump);
/* By time. 0 for two formats of one interval. Fit for qsort(). */
int dump_compare(const void *left, const void *right);
/* Appends the dumps in the open folder @dir, and sorts them. False, with errno set, on failure. */
must_check bool dumps_list(int dir, dump_vec *dumps);
