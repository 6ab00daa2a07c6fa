/* The library's ways to look into a profile. */
#include "api/api.h"

struct stacktally_frame {
	const char *function, *binary, *file;
	unsigned int line;
};

struct stacktally_sample {
	const struct profile *profile;
	uint32_t id;
	VEC(struct stacktally_frame) frames;
};

const char *stacktally_profile_unit(const struct stacktally_profile *profile)
{
	return profile_string(&profile->profile, profile->profile.unit);
}

uint64_t stacktally_profile_lost(const struct stacktally_profile *profile)
{
	return profile->profile.lost;
}

const char *stacktally_profile_warning(const struct stacktally_profile *profile, size_t index)
{
	return index < dict_count(&profile->warnings) ? dict_key(&profile->warnings, index) : NULL;
}

static bool list_frames(struct stacktally_sample *sample)
{
	const struct profile *profile = sample->profile;
	size_t depth, count;
	const uint32_t *stack =
		profile_stack(profile, profile_sample(profile, sample->id)->stack, &depth);

	for (sample->frames.len = 0; depth--; stack++) {
		const struct profile_location *location = profile_location(profile, *stack, &count);
		const char *binary =
			profile_string(profile, profile_object(profile, location->object)->path);

		for (const struct profile_line *line = location->lines; count--; line++) {
			const struct profile_function *function =
				profile_function(profile, line->function);

			if (!vec_push(&sample->frames,
				      (struct stacktally_frame){
					      profile_string(profile, function->name), binary,
					      profile_string(profile, function->file),
					      line->line }))
				return false;
		}
	}
	return true;
}

struct stacktally_error *
stacktally_walk(const struct stacktally_profile *profile,
		int (*visit)(const struct stacktally_sample *sample, void *context), void *context)
{
	struct stacktally_sample sample = { .profile = &profile->profile };
	bool room = true;

	while (sample.id < dict_count(&sample.profile->samples) && (room = list_frames(&sample)) &&
	       !visit(&sample, context))
		sample.id++;
	vec_free(&sample.frames);
	return api_error(room ? NULL : error_nomem());
}

uint64_t stacktally_sample_count(const struct stacktally_sample *sample)
{
	const struct amount *amount = profile_amount(sample->profile, sample->id);

	return sample->profile->imported ? amount->weight : amount->count;
}

uint64_t stacktally_sample_weight(const struct stacktally_sample *sample)
{
	return profile_amount(sample->profile, sample->id)->weight;
}

const char *stacktally_sample_label(const struct stacktally_sample *sample, const char *key)
{
	return profile_label(sample->profile, profile_sample(sample->profile, sample->id)->labels,
			     key);
}

const struct stacktally_frame *stacktally_sample_frame(const struct stacktally_sample *sample,
						       size_t index)
{
	return index < sample->frames.len ? &sample->frames.at[index] : NULL;
}

const char *stacktally_frame_function(const struct stacktally_frame *frame)
{
	return frame->function;
}

const char *stacktally_frame_binary(const struct stacktally_frame *frame)
{
	return frame->binary;
}

const char *stacktally_frame_file(const struct stacktally_frame *frame)
{
	return frame->file;
}

unsigned int stacktally_frame_line(const struct stacktally_frame *frame)
{
	return frame->line;
}
