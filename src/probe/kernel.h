/* What the kernel offers to be counted: tracepoints, system calls and functions. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

struct tracepoint {
	char *name; /* SUBSYSTEM:NAME */
	uint32_t id;
	struct {
		uint16_t offset;
		uint8_t size;
		bool is_signed;
	} field; /* the one that was asked for */
};

typedef VEC(struct tracepoint) tracepoint_vec;

/*
 * Appends those that @pattern matches, sorted. It is an error if there is none, or if one has no
 * integer @field; that may be NULL. Without a mounted tracefs it needs CAP_SYS_ADMIN.
 */
struct error *tracepoints_find(const char *pattern, const char *field, tracepoint_vec *found);
void tracepoints_free(tracepoint_vec *tracepoints);

/* Both give all that there are, sorted, for strings_free(). */
struct error *tracepoint_names(string_vec *names);
struct error *kernel_function_names(string_vec *names);

/* Appends the names that @pattern matches, for strings_free(). It is an error if there is none. */
struct error *kernel_functions_find(const char *pattern, string_vec *found);

/* @name is "kprobe" or "uprobe". The error says what the kernel lacks. */
struct error *probe_pmu_type(const char *name, uint32_t *type);

/* As strace spells it, or NULL for a number that this build does not know. */
const char *syscall_name(uint32_t number);
/* @name may also be as the tracepoints spell it, such as "newstat". -1 if it is not known. */
int syscall_number(const char *name);
