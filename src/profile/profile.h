/*
 * The profile that stands between every source and every writer. It is shaped like pprof's.
 * Everything is interned and known by a 32-bit id; string 0 is "" and object 0 is none.
 * When memory runs out the functions give id 0 and carry on: call profile_check() at the end.
 */
#pragma once

#include "base/buffer.h"
#include "base/dict.h"
#include "base/error.h"

#define TRUNCATED_NAME "[truncated]"
#define OFF_CPU_NAME "[off-cpu]"
#define KERNEL_OBJECT "[kernel]"
#define JIT_OBJECT "[jit]"
/* Of a dump folder's samples. Each value has a comment, "slice: VALUE START END COVERED", in ns. */
#define SLICE_LABEL "slice"
#define SERVICE_KEY "service"
/* As a comment it outlasts a merge, the wire and a pprof file. */
#define UNSURE_ROOTS_COMMENT "the first frame of a folded stack may be a process or a function"
#define WHOLE_RUN_COMMENT "extent: one run of the command, from its start to its end"
#define MAX_DEPTH 65536 /* frames in a stack that is read from a file */

enum frame_kind {
	FRAME_USER,
	FRAME_KERNEL,
	FRAME_JIT,
	FRAME_RUNTIME, /* a function of an interpreted language */
	FRAME_MARK,    /* no code, as [truncated] is not */
	/* Only views have these two. */
	FRAME_INLINED,
	FRAME_GROUP,
};

/* A binary, the kernel or a module. The members, here and below, are ids. */
struct profile_object {
	uint32_t path, build_id;
	uint32_t by_offset; /* a flag: it could not be read, so its addresses are file offsets */
};

struct profile_function {
	uint32_t name, system_name, file;
	uint32_t first_line; /* a number: where it is declared, or 0 */
};

struct profile_line {
	uint32_t function, line;
};

struct profile_location {
	uint64_t address; /* as the object's symbols give it */
	uint32_t object, kind;
	struct profile_line lines[]; /* at least one; the innermost inlined function first */
};

struct profile_label {
	uint32_t key, value;
};

struct profile_sample {
	uint32_t stack, labels;
};

struct amount {
	uint64_t count;	 /* samples: how often the stack was taken */
	uint64_t weight; /* in the profile's unit */
	uint64_t events; /* the hits or objects that the samples stand for; 0 if there are none */
	double squares;	 /* the sum of the squares of the samples' weights; 0 if unknown */
};

static inline void amount_add(struct amount *to, struct amount amount)
{
	to->count += amount.count;
	to->weight += amount.weight;
	to->events += amount.events;
	to->squares += amount.squares;
}

struct profile {
	struct dict strings, objects, functions, locations;
	struct dict stacks;	/* arrays of locations, leaf first */
	struct dict label_sets; /* arrays of struct profile_label */
	struct dict samples;	/* struct profile_sample to struct amount */
	u32_vec comments;
	struct buffer scratch;

	/* Of the weights: "cpu" and "nanoseconds", say, or "samples" if they are counts. */
	uint32_t type, unit;
	uint64_t period; /* the weight that writers count as one */
	bool unsampled;	 /* writers count weight, not samples, as in a heap profile */
	bool imported;	 /* and its file did not count the samples; see profile/chance.h */
	bool uneven;	 /* the samples' periods differ, and @period is only their mean */
	uint64_t start_ns, duration_ns; /* on the wall clock; 0 if unknown */
	uint64_t slice_ns;		/* see profile/slices.h */
	uint64_t lost;			/* samples that were taken and are not here */
	uint64_t added;			/* all weight and counts so far, to notice overflow */
	bool failed;
};

void profile_init(struct profile *profile);
void profile_free(struct profile *profile);
struct error *profile_check(const struct profile *profile);
/* False too if memory has run out. */
bool profile_has_samples(const struct profile *profile);

uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_object(struct profile *profile, const char *path, const char *build_id,
			    bool by_offset);
uint32_t profile_add_function(struct profile *profile, const char *name, const char *system_name,
			      const char *file, uint32_t first_line);
uint32_t profile_add_function_by_ids(struct profile *profile, struct profile_function function);
uint32_t profile_add_location(struct profile *profile, const struct profile_location *place,
			      const struct profile_line *lines, size_t count);
/* A location that is one function, with no source. */
uint32_t profile_add_named(struct profile *profile, const struct profile_location *place,
			   const char *name);
uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t count);
/* @pairs alternates keys and values. An empty value is left out. */
uint32_t profile_add_labels(struct profile *profile, const char *const *pairs, size_t count);
void profile_add_sample(struct profile *profile, uint32_t stack, uint32_t labels,
			struct amount amount);
void profile_add_comment(struct profile *profile, const char *text);
void profile_drop_comment(struct profile *profile, const char *text);
/* The function [BINARY+0xADDRESS], for code with no name. */
uint32_t profile_add_placeholder(struct profile *profile, const char *path, uint64_t address,
				 const char *file);
/* A location that stands for no code. */
uint32_t profile_add_truncated(struct profile *profile);
void profile_set_unit(struct profile *profile, const char *type, const char *unit);
/* Sets the period to the samples' mean, and notes whether theirs differ. Not if unsampled. */
void profile_take_mean_period(struct profile *profile);
/* For a period that a file gives: notes whether it is a mean. */
void profile_check_period(struct profile *profile);

static inline bool profile_has_string(const struct profile *profile, const char *text)
{
	return dict_find(&profile->strings, text, strlen(text)) != DICT_NONE;
}

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
	return dict_key(&profile->strings, id);
}

static inline const struct profile_object *profile_object(const struct profile *profile,
							  uint32_t id)
{
	return dict_key(&profile->objects, id);
}

static inline const struct profile_function *profile_function(const struct profile *profile,
							      uint32_t id)
{
	return dict_key(&profile->functions, id);
}

static inline const char *profile_object_path(const struct profile *profile, uint32_t id)
{
	return profile_string(profile, profile_object(profile, id)->path);
}

static inline const char *profile_build_id(const struct profile *profile, uint32_t object)
{
	return profile_string(profile, profile_object(profile, object)->build_id);
}

static inline const char *profile_function_name(const struct profile *profile, uint32_t id)
{
	return profile_string(profile, profile_function(profile, id)->name);
}

/* @lines may be NULL. */
static inline const struct profile_location *profile_location(const struct profile *profile,
							      uint32_t id, size_t *lines)
{
	if (lines)
		*lines = (dict_key_len(&profile->locations, id) - sizeof(struct profile_location)) /
			 sizeof(struct profile_line);
	return dict_key(&profile->locations, id);
}

static inline const uint32_t *profile_stack(const struct profile *profile, uint32_t id,
					    size_t *depth)
{
	*depth = dict_key_len(&profile->stacks, id) / sizeof(uint32_t);
	return dict_key(&profile->stacks, id);
}

static inline const struct profile_label *profile_labels(const struct profile *profile, uint32_t id,
							 size_t *count)
{
	*count = dict_key_len(&profile->label_sets, id) / sizeof(struct profile_label);
	return dict_key(&profile->label_sets, id);
}

static inline const struct profile_sample *profile_sample(const struct profile *profile,
							  uint32_t id)
{
	return dict_key(&profile->samples, id);
}

/* A sample that a filter has dropped keeps its id, with an amount of zero. */
static inline struct amount *profile_amount(const struct profile *profile, uint32_t id)
{
	return dict_value(&profile->samples, id);
}

/* What tells a function from the others of a profile. All but @first_line are strings' ids. */
struct identity {
	uint32_t name, object_path, file, first_line;
};

/*
 * Native code has the file of each line, which may be a header's, so there @file is 0. A script's
 * function is the same whether it is interpreted or compiled, so there @object_path is.
 */
static inline struct identity profile_identity(const struct profile *profile,
					       const struct profile_location *location, size_t line)
{
	const struct profile_function *function =
		profile_function(profile, location->lines[line].function);
	uint32_t file = location->object && location->kind <= FRAME_KERNEL ? 0 : function->file;

	return (struct identity){ function->name,
				  file ? 0 : profile_object(profile, location->object)->path, file,
				  function->first_line };
}

/* 0 of nothing is 0%. */
static inline double percent_of(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)MAX(whole, 1);
}

/* The value of the label @key in a set, or NULL. Without a service, the process stands for it. */
const char *profile_label(const struct profile *profile, uint32_t labels, const char *key);
/* The same as the name of a group, which is never NULL. */
const char *profile_group(const struct profile *profile, uint32_t labels, const char *key);
/* Whether some sample has a service of its own. */
bool profile_names_services(const struct profile *profile);
bool profile_has_comment(const struct profile *profile, const char *text);
bool profile_has_label(const struct profile *profile, const char *key);
struct amount profile_total(const struct profile *profile);
/* All weight but that of idle CPUs. */
uint64_t profile_busy_weight(const struct profile *profile);
bool profile_unit_is(const struct profile *profile, const char *unit);
/* What writers count in: "samples", or the unit of a profile that has none. */
const char *profile_count_unit(const struct profile *profile);
/* What the weights are a number of: "nanoseconds", say, or "page-faults". */
const char *profile_weight_unit(const struct profile *profile);
bool profile_is_cpu_time(const struct profile *profile);
/* How many cores @weight kept busy, or -1 if the profile cannot tell. */
double profile_cores(const struct profile *profile, double weight);
/* For formats that record only a frame's name and its object's path. */
enum frame_kind frame_kind_of(const char *name, const char *path);
/* Whether no symbol gave the location's function its name. Such names stand in brackets. */
bool profile_is_unnamed(const struct profile *profile, uint32_t location);
