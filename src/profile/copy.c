/*
 * Copies samples table by table, each after those that it refers to. That allows batches, whose
 * waits for memory overlap; those waits are most of what a large merge costs.
 */
#include "profile/merge.h"

struct table {
	uint32_t *copies; /* by the source's id: the copy's, or until then 1 if it is needed */
	u32_vec needed;	  /* in the order of first use */
};

struct copier {
	struct profile *to;
	const struct profile *from;
	const struct copy_options *options;
	struct table strings, objects, functions, locations, stacks, labels;
	struct buffer keys;
};

static void copier_free(struct copier *copier)
{
	struct table *all[] = { &copier->strings,   &copier->objects, &copier->functions,
				&copier->locations, &copier->stacks,  &copier->labels };

	for (size_t i = 0; i < COUNT_OF(all); i++) {
		free(all[i]->copies);
		vec_free(&all[i]->needed);
	}
	vec_free(&copier->keys);
}

static bool table_init(struct table *table, const struct dict *source)
{
	table->copies = calloc(dict_count(source) + 1, sizeof(*table->copies));
	return table->copies && vec_reserve(&table->needed, dict_count(source) + 1);
}

static void need(struct table *table, uint32_t id)
{
	if (!table->copies[id])
		table->needed.at[table->needed.len++] = id;
	table->copies[id] = 1;
}

static uint32_t replaced(const struct copier *copier, uint32_t location)
{
	return copier->options->locations ? copier->options->locations[location] : location;
}

static void find_needs(struct copier *copier, uint32_t end)
{
	const struct profile *from = copier->from;
	size_t count;

	for (uint32_t id = copier->options->first; id < end; id++) {
		if (!profile_amount(from, id)->count)
			continue;
		need(&copier->stacks, profile_sample(from, id)->stack);
		need(&copier->labels, profile_sample(from, id)->labels);
	}
	vec_each(id, &copier->stacks.needed)
		for (const uint32_t *at = profile_stack(from, *id, &count); count--; at++)
			if (replaced(copier, *at) != DICT_NONE)
				need(&copier->locations, replaced(copier, *at));
	vec_each(id, &copier->locations.needed) {
		const struct profile_location *location = profile_location(from, *id, &count);

		need(&copier->objects, location->object);
		for (size_t i = 0; i < count; i++)
			need(&copier->functions, location->lines[i].function);
	}
	vec_each(id, &copier->functions.needed) {
		need(&copier->strings, profile_function(from, *id)->name);
		need(&copier->strings, profile_function(from, *id)->system_name);
		need(&copier->strings, profile_function(from, *id)->file);
	}
}

/* Each of these puts the copy's ids into a @key of @len bytes, and gives its new length. */
typedef size_t translate_fn(const struct copier *copier, void *key, size_t len);

static size_t translate_function(const struct copier *copier, void *key, size_t len)
{
	struct profile_function *function = key;

	function->name = copier->strings.copies[function->name];
	function->system_name = copier->strings.copies[function->system_name];
	function->file = copier->strings.copies[function->file];
	return len;
}

static size_t translate_location(const struct copier *copier, void *key, size_t len)
{
	struct profile_location *location = key;

	location->object = copier->objects.copies[location->object];
	for (size_t i = 0; i < (len - sizeof(*location)) / sizeof(*location->lines); i++)
		location->lines[i].function = copier->functions.copies[location->lines[i].function];
	return len;
}

static size_t translate_stack(const struct copier *copier, void *key, size_t len)
{
	uint32_t *stack = key;
	size_t kept = 0;

	for (size_t i = 0; i < len / sizeof(*stack); i++)
		if (replaced(copier, stack[i]) != DICT_NONE)
			stack[kept++] = copier->locations.copies[replaced(copier, stack[i])];
	return kept * sizeof(*stack);
}

static bool copy_table(struct copier *copier, struct table *table, struct dict *to,
		       const struct dict *from, translate_fn *translate)
{
	for (size_t first = 0; first < table->needed.len; first += DICT_BATCH) {
		size_t count = MIN(table->needed.len - first, DICT_BATCH), room = 1, used = 0;
		const uint32_t *ids = table->needed.at + first;
		struct cursor keys[DICT_BATCH];

		for (size_t i = 0; i < count; i++)
			room += roundup(dict_key_len(from, ids[i]), 8);
		if (!vec_reserve(&copier->keys, room))
			return false;
		for (size_t i = 0; i < count; i++) {
			size_t len = dict_key_len(from, ids[i]);
			char *key = memcpy(copier->keys.at + used, dict_key(from, ids[i]), len);

			used += roundup(len, 8);
			keys[i] = cursor_over(key, translate ? translate(copier, key, len) : len);
		}
		dict_warm(to, keys, count);
		for (size_t i = 0; i < count; i++)
			table->copies[ids[i]] = dict_add(to, keys[i].data, keys[i].size);
	}
	return !to->failed;
}

static bool is_kept(const struct copy_options *options, const char *key)
{
	if (options->key && !strcmp(options->key, key))
		return false;
	for (size_t i = 0; options->keys && i < options->keys->len; i++)
		if (!strcmp(options->keys->at[i], key))
			return true;
	return !options->keys;
}

static uint32_t copy_labels(const struct copier *copier, uint32_t id)
{
	size_t count, used = 0;
	const struct profile_label *label = profile_labels(copier->from, id, &count);
	autofree const char **pairs = calloc(2 * count + 2, sizeof(*pairs));

	if (!pairs) {
		copier->to->failed = true;
		return 0;
	}
	if (copier->options->key) {
		pairs[used++] = copier->options->key;
		pairs[used++] = copier->options->value;
	}
	for (; count--; label++) {
		const char *key = profile_string(copier->from, label->key),
			   *value = profile_string(copier->from, label->value);

		if (!is_kept(copier->options, key))
			continue;
		if (copier->options->rename)
			value = copier->options->rename(copier->options->context, key, value);
		if (!value)
			continue;
		pairs[used++] = key;
		pairs[used++] = value;
	}
	return profile_add_labels(copier->to, pairs, used);
}

static bool copy_tables(struct copier *copier)
{
	const struct profile *from = copier->from;
	struct profile *to = copier->to;

	vec_each(id, &copier->objects.needed)
		copier->objects.copies[*id] = profile_add_object(
			to, profile_object_path(from, *id), profile_build_id(from, *id),
			profile_object(from, *id)->by_offset);
	vec_each(id, &copier->labels.needed)
		copier->labels.copies[*id] = copy_labels(copier, *id);
	return copy_table(copier, &copier->strings, &to->strings, &from->strings, NULL) &&
	       copy_table(copier, &copier->functions, &to->functions, &from->functions,
			  translate_function) &&
	       copy_table(copier, &copier->locations, &to->locations, &from->locations,
			  translate_location) &&
	       copy_table(copier, &copier->stacks, &to->stacks, &from->stacks, translate_stack);
}

static void copy_batch(const struct copier *copier, uint32_t first, uint32_t count)
{
	struct profile_sample samples[DICT_BATCH];
	struct cursor keys[DICT_BATCH];

	for (uint32_t i = 0; i < count; i++) {
		const struct profile_sample *sample = profile_sample(copier->from, first + i);

		samples[i] = (struct profile_sample){ copier->stacks.copies[sample->stack],
						      copier->labels.copies[sample->labels] };
		keys[i] = cursor_over(&samples[i], sizeof(*samples));
	}
	dict_warm(&copier->to->samples, keys, count);
	for (uint32_t i = 0; i < count; i++)
		if (profile_amount(copier->from, first + i)->count)
			profile_add_sample(copier->to, samples[i].stack, samples[i].labels,
					   *profile_amount(copier->from, first + i));
}

struct error *profile_copy_samples(struct profile *to, const struct profile *from,
				   const struct copy_options *options)
{
	scoped(copier_free) struct copier copier = { .to = to, .from = from, .options = options };
	uint32_t end = options->end ? options->end : dict_count(&from->samples);

	if (from->failed || !table_init(&copier.strings, &from->strings) ||
	    !table_init(&copier.objects, &from->objects) ||
	    !table_init(&copier.functions, &from->functions) ||
	    !table_init(&copier.locations, &from->locations) ||
	    !table_init(&copier.stacks, &from->stacks) ||
	    !table_init(&copier.labels, &from->label_sets))
		return error_nomem();
	find_needs(&copier, end);
	to->failed |= !copy_tables(&copier);
	for (uint32_t id = options->first; id < end && !to->failed; id += DICT_BATCH)
		copy_batch(&copier, id, MIN(end - id, DICT_BATCH));
	vec_each(comment, &from->comments)
		profile_add_comment(to, profile_string(from, *comment));
	return profile_check(to);
}
