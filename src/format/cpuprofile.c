/* Reads V8's .cpuprofile: a tree of calls, and for each sample the node that was running. */
#include <ctype.h>

#include "format/format.h"
#include "profile/merge.h"

/* It cuts a stack at 255 frames, some of which it does not show, and leaves no mark. */
#define V8_MAX_FRAMES 240
#define MAX_TREE_DEPTH 4096 /* which leaves room for inlined functions */
#define MAX_MICROSECONDS 1e15

struct node {
	struct node *parent;
	uint64_t hits, samples;
	uint32_t location;
	bool defined, is_root;
};

struct reader {
	struct json_scan *scan;
	const struct input *input;
	struct profile *profile;
	struct dict nodes; /* by id */
	struct node spare; /* stands in for one that there is no memory for */
	u64_vec children;
	u32_vec stack;
	struct buffer name, file;
	uint64_t samples;
	double start, end; /* in microseconds */
	bool is_node, tangled;
};

static void reader_free(struct reader *reader)
{
	dict_free(&reader->nodes);
	vec_free(&reader->children);
	vec_free(&reader->stack);
	vec_free(&reader->name);
	vec_free(&reader->file);
}

static struct node *node_of(struct reader *reader, uint64_t id)
{
	struct node *node = dict_put(&reader->nodes, &id, sizeof(id));

	reader->profile->failed |= !node;
	return node ? node : &reader->spare;
}

/* A file's URL becomes its path, which a listing can open. */
static void set_file(struct buffer *file, const char *url)
{
	bool is_path = starts_with(url, "file:///");

	file->len = 0;
	for (url += is_path ? strlen("file://") : 0; *url; url++) {
		char byte = *url;

		if (is_path && byte == '%' && isxdigit((unsigned char)url[1]) &&
		    isxdigit((unsigned char)url[2])) {
			byte = (char)strtoul((const char[]){ url[1], url[2], '\0' }, NULL, 16);
			url += 2;
		}
		buffer_byte(file, byte);
	}
}

static void read_call_frame(struct reader *reader, struct node *node)
{
	const struct profile_location place = { .kind = FRAME_RUNTIME };
	struct json_scan *scan = reader->scan;
	struct profile *profile = reader->profile;
	struct profile_line line = { 0 };
	const char *name, *file;
	uint32_t first_line = 0;

	reader->name.len = reader->file.len = 0;
	json_open(scan, '{');
	for (const char *key; (key = json_key(scan));) {
		if (!strcmp(key, "functionName")) {
			buffer_text(&reader->name, json_string(scan));
		} else if (!strcmp(key, "url")) {
			set_file(&reader->file, json_string(scan));
		} else if (!strcmp(key, "lineNumber")) {
			double from_zero = json_number(scan);

			first_line = from_zero >= 0 && from_zero < INT32_MAX ?
					     (uint32_t)from_zero + 1 :
					     0;
		} else {
			json_skip(scan);
		}
	}
	file = buffer_string(&reader->file);
	if (!reader->name.len)
		buffer_printf(&reader->name, *file ? "(anonymous %s:%u)" : "(anonymous)",
			      base_name(file), first_line);
	name = buffer_string(&reader->name);
	reader->is_node |= starts_with(file, "node:");
	line.function = profile_add_function(profile, name, name, file, first_line);
	node->location = profile_add_location(profile, &place, &line, 1);
	node->is_root = !strcmp(name, "(root)") && !*file;
	node->defined = true;
	profile->failed |= reader->name.failed || reader->file.failed;
}

static void set_parent(struct reader *reader, struct node *child, struct node *parent)
{
	reader->tangled |= child->parent && child->parent != parent;
	child->parent = parent;
}

/* Its id may come last. Chrome's traces name a node's parent in place of its children. */
static void read_node(struct reader *reader)
{
	struct json_scan *scan = reader->scan;
	struct node read = { 0 }, *node = NULL;

	reader->children.len = 0;
	json_open(scan, '{');
	for (const char *key; (key = json_key(scan));) {
		if (!strcmp(key, "id")) {
			node = node_of(reader, json_whole(scan));
		} else if (!strcmp(key, "callFrame")) {
			read_call_frame(reader, &read);
		} else if (!strcmp(key, "hitCount")) {
			read.hits = json_whole(scan);
		} else if (!strcmp(key, "parent")) {
			read.parent = node_of(reader, json_whole(scan));
		} else if (!strcmp(key, "children")) {
			for (json_open(scan, '['); json_item(scan);)
				reader->profile->failed |=
					!vec_push(&reader->children, json_whole(scan));
		} else {
			json_skip(scan);
		}
	}
	reader->tangled |= !node || node->defined;
	if (!node)
		return;
	if (node->parent)
		set_parent(reader, &read, node->parent);
	read.samples = node->samples;
	*node = read;
	vec_each(child, &reader->children)
		set_parent(reader, node_of(reader, *child), node);
}

static void read_members(struct reader *reader)
{
	struct json_scan *scan = reader->scan;

	json_open(scan, '{');
	for (const char *key; (key = json_key(scan));) {
		if (!strcmp(key, "nodes")) {
			for (json_open(scan, '['); json_item(scan);)
				read_node(reader);
		} else if (!strcmp(key, "samples")) {
			for (json_open(scan, '['); json_item(scan); reader->samples++)
				node_of(reader, json_whole(scan))->samples++;
		} else if (!strcmp(key, "startTime")) {
			reader->start = json_number(scan);
		} else if (!strcmp(key, "endTime")) {
			reader->end = json_number(scan);
		} else {
			json_skip(scan);
		}
	}
}

static struct error *bad_tree(const struct reader *reader, const char *what)
{
	return error_new("%s: %s; get the profile again from what wrote it", reader->input->name,
			 what);
}

static struct error *add_samples(struct reader *reader, const struct node *node, uint32_t labels)
{
	uint64_t count = reader->samples ? node->samples : node->hits;
	struct profile *profile = reader->profile;
	u32_vec *stack = &reader->stack;

	if (!node->defined)
		return bad_tree(reader, "it refers to a node that it does not have");
	if (!count)
		return NULL;
	if (!vec_reserve(stack, MAX_TREE_DEPTH + 1))
		return error_nomem();
	for (stack->len = 0; node && (node->parent || !node->is_root); node = node->parent) {
		if (stack->len == MAX_TREE_DEPTH)
			return bad_tree(reader, "its calls go in a circle, or deeper than the "
						"limit of 4096 frames");
		stack->at[stack->len++] = node->location;
	}
	if (stack->len >= V8_MAX_FRAMES)
		stack->at[stack->len++] = profile_add_truncated(profile);
	profile_add_sample(profile, profile_add_stack(profile, stack->at, stack->len), labels,
			   (struct amount){ .count = count, .weight = count });
	return NULL;
}

/* V8 samples a thread whether it runs or waits, so the samples share out the time on the wall. */
static struct error *set_time(const struct reader *reader)
{
	double microseconds = reader->end - reader->start;
	struct profile *profile = reader->profile;
	uint64_t count = profile_total(profile).count;

	if (!count || !(microseconds > 0 && microseconds < MAX_MICROSECONDS))
		return NULL;
	profile->duration_ns = (uint64_t)(microseconds * 1000);
	TRY(profile_set_rate(profile, MAX(profile->duration_ns / count, 1)));
	profile_set_unit(profile, "wall", "nanoseconds");
	return NULL;
}

struct error *cpuprofile_read(struct json_scan *scan, const struct input *input,
			      const struct read_options *options, struct profile *profile)
{
	scoped(reader_free) struct reader reader = {
		.scan = scan, .input = input, .profile = profile, .nodes = DICT_OF(struct node)
	};
	uint32_t labels;

	if (options->event && strcmp(options->event, "wall") != 0)
		return error_new("%s has no event '%.60s', only V8's samples; leave out -e",
				 input->name, options->event);
	read_members(&reader);
	TRY(json_check(scan, input));
	TRY(profile_check(profile));
	if (json_peek(scan))
		return error_new(
			"%s: at byte %zu: more follows its profile; give each as a file of its own",
			input->name, scan->from.pos);
	if (reader.tangled)
		return bad_tree(&reader, "a node has no id, another's id, or two parents");
	labels = profile_add_labels(profile,
				    (const char *[]){ "process", reader.is_node ? "node" : "" }, 2);
	for (uint32_t id = 0; id < dict_count(&reader.nodes); id++)
		TRY(add_samples(&reader, dict_value(&reader.nodes, id), labels));
	return set_time(&reader);
}
