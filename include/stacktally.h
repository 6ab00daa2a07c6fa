/*
 * libstacktally: record, read, walk and write CPU profiles. docs/library.md has an example.
 *
 * A function that can fail returns an error, which the caller frees, or NULL. Nothing here prints
 * or exits. Recording, symbolizing and reading perf.data fork helper processes and wait for them.
 */
#ifndef STACKTALLY_H
#define STACKTALLY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STACKTALLY_VERSION "0.1.0"

struct stacktally_error;
struct stacktally_profile;
struct stacktally_sample;
struct stacktally_frame;

/* Of the library that was loaded. */
const char *stacktally_version(void);

/* One line of UTF-8, with the cause and the remedy. It lives as long as @error. */
const char *stacktally_error_message(const struct stacktally_error *error);
void stacktally_error_free(struct stacktally_error *error);

/*
 * Samples the process @pid with its new children, the cgroup @cgroup, or both; with 0 and NULL, the
 * whole host. Returns after @milliseconds, or when they have ended. A @frequency of 0 means 99 Hz.
 * An error in mid-run gives the samples so far, and a warning.
 */
struct stacktally_error *stacktally_record(int pid, const char *cgroup, unsigned int frequency,
					   uint64_t milliseconds,
					   struct stacktally_profile **profile);
/* Reads what `stacktally report` can. @event chooses among several, or is NULL for the first. */
struct stacktally_error *stacktally_read(const char *path, const char *event,
					 struct stacktally_profile **profile);
/* @format is as for -f, or NULL to go by the name. The file appears whole or not at all. */
struct stacktally_error *stacktally_write(const struct stacktally_profile *profile,
					  const char *path, const char *format);
/*
 * Names @count file offsets of the ELF file @path. The profile has one sample for each, in their
 * order, whose frames are the functions there: the innermost inlined one first.
 */
struct stacktally_error *stacktally_symbolize(const char *path, const uint64_t *offsets,
					      size_t count, struct stacktally_profile **profile);
void stacktally_profile_free(struct stacktally_profile *profile);

/* The strings below are never NULL unless it says so, and live as long as the profile. */

/* Of the samples' weights: "nanoseconds" for CPU time, or "samples" where nothing more is known. */
const char *stacktally_profile_unit(const struct stacktally_profile *profile);
/* How many samples were taken and are not in it. */
uint64_t stacktally_profile_lost(const struct stacktally_profile *profile);
/* What the command would have warned of while making it; NULL past the last. */
const char *stacktally_profile_warning(const struct stacktally_profile *profile, size_t index);

/*
 * Calls @visit for each distinct stack and set of labels, until that returns nonzero. The sample
 * and its frames last only for the call.
 */
struct stacktally_error *
stacktally_walk(const struct stacktally_profile *profile,
		int (*visit)(const struct stacktally_sample *sample, void *context), void *context);

uint64_t stacktally_sample_count(const struct stacktally_sample *sample);
uint64_t stacktally_sample_weight(const struct stacktally_sample *sample);
/* @key is as for --group-by. NULL if the sample has no such label. */
const char *stacktally_sample_label(const struct stacktally_sample *sample, const char *key);
/* The leaf is 0, and an inlined function is a frame of its own. NULL past the outermost. */
const struct stacktally_frame *stacktally_sample_frame(const struct stacktally_sample *sample,
						       size_t index);

/* These are the bytes that the binary had: escape them before showing them. "" or 0 is unknown. */
const char *stacktally_frame_function(const struct stacktally_frame *frame);
const char *stacktally_frame_binary(const struct stacktally_frame *frame);
const char *stacktally_frame_file(const struct stacktally_frame *frame);
unsigned int stacktally_frame_line(const struct stacktally_frame *frame);

#ifdef __cplusplus
}
#endif

#endif
