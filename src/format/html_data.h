/*
 * What the HTML report holds: JSON that describes functions and places, and the stacks as numbers.
 * src/page/data.js reads both, and src/page/types.d.ts has the JSON's members.
 */
#pragma once

#include "format/format.h"
#include "profile/answers.h"

/* How much a path had in one context: a process in a slice of time, or a side of a diff. */
struct html_sample {
	uint32_t path, context;
	uint64_t count;
	uint32_t slice; /* as in profile/slices.h, plus 1; 0 in a profile without */
};

typedef VEC(struct html_sample) html_sample_vec;

struct html_data {
	struct buffer json, stacks;
	html_sample_vec samples;
};

/* Both set @json and @samples. */
struct error *html_describe(struct html_data *data, const struct listing *listing);
struct error *html_describe_diff(struct html_data *data, const struct diff *diff, uint64_t rows);
/* The JSON members for places, source and instructions. */
void html_describe_places(struct buffer *json, const struct listing *listing);
/* The items that a context has after its labels, if the profile is of waits. */
void html_describe_finding(struct buffer *json, const struct finding *finding);
/* Sets @stacks from @samples. In a view without places, each frame stands for one. */
struct error *html_pack_stacks(struct html_data *data, const struct view *view);

/* A comma, unless @json is at the start of an array. */
static inline void json_next(struct buffer *json)
{
	if (json->len && *vec_last(json) != '[')
		buffer_byte(json, ',');
}
