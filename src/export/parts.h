/* From a dump to requests: the labels that a server gets, and pieces of a size that it takes. */
#pragma once

#include "profile/profile.h"

/* Half of Pyroscope's default burst, which all of a tenant's hosts share. */
#define MAX_PART_BYTES MIB
#define MAX_PART_SAMPLES 16000
#define MAX_BURST_BYTES (2 * MIB)

/* One request. */
struct part {
	struct buffer path; /* after the server's URL, where that depends on the part */
	struct buffer body; /* empty for a stack that fits in no request */
};

typedef VEC(struct part) part_vec;

struct sent_label {
	const char *key;
	const char *prefix; /* before the key, as it is sent */
	bool groups;	    /* samples that differ in it are of different groups */
};

typedef VEC(struct sent_label) sent_label_vec;

/* A dump as it is sent. The samples of a group are neighbours. */
struct outgoing {
	struct profile profile;
	u32_vec groups; /* for each sample, the set of those of its labels that group */
};

/* Appends @label unless its key is there already. False when memory runs out. */
must_check bool sent_label_add(sent_label_vec *labels, struct sent_label label);
/*
 * Keeps only @labels. A sample without a service is taken for one of its process's name. Call
 * outgoing_free() in any case.
 */
struct error *outgoing_make(struct outgoing *outgoing, const struct profile *whole,
			    const sent_label_vec *labels);
/* Of a profile of waits, whose microseconds the servers do not know for a time. */
void outgoing_to_nanoseconds(struct outgoing *outgoing);
void outgoing_free(struct outgoing *outgoing);

/* The samples of one part. */
struct sample_range {
	uint32_t first, end;
	uint64_t start_ns; /* the time to give it */
};

/* Fills in @part, and sets @size to that of its samples when they are not compressed. */
typedef struct error *part_fn(const void *context, struct sample_range range, struct part *part,
			      size_t *size);

/* Appends as many parts as the samples of @range need. */
struct error *parts_add(part_vec *parts, struct sample_range range, part_fn *encode,
			const void *context);
void parts_free(part_vec *parts);
