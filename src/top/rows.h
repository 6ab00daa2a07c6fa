/* top's table: a profile's samples by function, process, container, caller or callee. */
#pragma once

#include "profile/profile.h"

enum row_order {
	ORDER_SELF,
	ORDER_TOTAL,
	ORDER_ADDRESS,
	ORDER_NONE, /* as they were first seen */
	ORDER_COUNT,
};

extern const char *const order_names[ORDER_COUNT];

struct top_settings {
	enum row_order sort;
	uint64_t rows, min_count; /* 0 is no limit */
	bool batch, inlined;
};

enum row_kind {
	ROWS_FUNCTIONS,
	ROWS_PROCESSES,
	ROWS_CONTAINERS,
	ROWS_CALLERS,
	ROWS_CALLEES,
};

/* The strings may be NULL, and are as the profile has them: not yet clean. */
struct row_query {
	enum row_kind kind;
	char *function, *binary, *file; /* whose callers or callees */
	uint32_t line;
	char *pid, *process, *container; /* only their samples */
};

/* The strings are borrowed from the profile. */
struct row {
	const char *name, *detail; /* function and binary, process and PID, or container and pod */
	const char *file; /* with @line, as struct identity has them; NULL if it is no function */
	uint32_t line;
	const char *source; /* the file to show, if another row has the same name; or NULL */
	struct amount self, total;
	uint64_t address;
	uint32_t arrival, last_sample;
	bool kernel, numbered; /* with @numbered, the address is a PID */
};

struct rows {
	VEC(struct row) all;
	enum row_order order; /* that they are in */
	struct amount whole;  /* of all samples that have frames, and so 100% */
	struct amount shown;  /* of those that the query takes */
};

struct row row_of(const struct profile *profile, const struct profile_location *location,
		  size_t line);
/* Whether they are of the same function, process or container, even in two profiles. */
bool row_is(const struct row *a, const struct row *b);

static inline bool lists_functions(enum row_kind kind)
{
	return kind != ROWS_PROCESSES && kind != ROWS_CONTAINERS;
}

/* Keeps the rows whose name or detail holds @filter, in any case of letters. Free @rows->all. */
struct error *rows_build(struct rows *rows, const struct profile *profile,
			 const struct row_query *query, const struct top_settings *settings,
			 const char *filter);
