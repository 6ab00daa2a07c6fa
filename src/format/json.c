/* The tree that d3-flame-graph reads. Values are inclusive. */
#include <inttypes.h>

#include "base/text.h"
#include "format/format.h"
#include "profile/order.h"

/* How much of an open node is one of several functions of its name. */
struct part {
	uint32_t frame;
	uint64_t value;
};

struct node {
	uint64_t value;
	VEC(struct part) parts;
};

struct writer {
	FILE *out;
	struct view view;
	struct dict openings; /* a name's address, to its {"name":... */
	string_vec by_frame;
	string_vec names, last_names; /* two arrays, so that functions of one name come together */
	path_vec paths;
	VEC(struct node) open; /* the root first */
	struct buffer text;
};

static void writer_free(struct writer *writer)
{
	view_free(&writer->view);
	for (uint32_t id = 0; id < dict_count(&writer->openings); id++)
		vec_free((struct buffer *)dict_value(&writer->openings, id));
	dict_free(&writer->openings);
	vec_free(&writer->by_frame);
	vec_free(&writer->names);
	vec_free(&writer->paths);
	vec_free(&writer->last_names);
	vec_each(node, &writer->open)
		vec_free(&node->parts);
	vec_free(&writer->open);
	vec_free(&writer->text);
}

static bool add_opening(struct writer *writer, const struct view_frame *frame)
{
	const char *library = frame->kind == FRAME_KERNEL  ? "kernel" :
			      frame->kind == FRAME_JIT	   ? "jit" :
			      frame->kind == FRAME_RUNTIME ? "runtime" :
			      frame->kind == FRAME_INLINED ? "inlined" :
							     NULL;
	struct buffer *text = dict_put(&writer->openings, &frame->name, sizeof(frame->name));

	if (text && !text->len) {
		buffer_text(text, "{\"name\":");
		text_json(text, frame->name);
		if (library)
			buffer_printf(text, ",\"libtype\":\"%s\"", library);
		buffer_text(text, ",\"children\":[");
	}
	return text && vec_push(&writer->by_frame, buffer_string(text)) && !text->failed &&
	       vec_push(&writer->names, frame->name) && vec_push(&writer->last_names, frame->name);
}

static void put_parts(struct writer *writer, const struct node *node)
{
	struct buffer *text = &writer->text;

	text->len = 0;
	vec_each(part, &node->parts) {
		buffer_text(text, text->len ? "," : ",\"origins\":{");
		text_json(text, view_frame(&writer->view, part->frame)->origin);
		buffer_printf(text, ":%" PRIu64, part->value);
	}
	fprintf(writer->out, "%s}", buffer_string(text));
}

/* A node's value follows its children, so that nothing has to be held but the open nodes. */
static void close_down_to(struct writer *writer, size_t depth)
{
	for (; writer->open.len > depth + 1; writer->open.len--) {
		struct node *node = vec_last(&writer->open);

		fprintf(writer->out, "],\"value\":%" PRIu64, node->value);
		if (node->parts.len)
			put_parts(writer, node);
		fputc('}', writer->out);
		node[-1].value += node->value;
		vec_free(&node->parts);
	}
}

static bool add_part(struct node *node, uint32_t frame, uint64_t value)
{
	vec_each(part, &node->parts) {
		if (part->frame == frame) {
			part->value += value;
			return true;
		}
	}
	return vec_push(&node->parts, (struct part){ frame, value });
}

static bool put_path(struct writer *writer, const struct ordered_path *path,
		     const struct ordered_path *last)
{
	uint64_t value = dict_total(&writer->view.paths, path->id);
	const char *const *openings = writer->by_frame.at;
	size_t shared = 0;

	while (last && shared < MIN(path->depth, last->depth) &&
	       openings[path->steps[shared].frame] == openings[last->steps[shared].frame])
		shared++;
	close_down_to(writer, shared);
	if (last && shared < last->depth)
		fputs(",\n", writer->out);
	for (; shared < path->depth; shared++) {
		fputs(openings[path->steps[shared].frame], writer->out);
		if (!vec_push(&writer->open, (struct node){ 0 }))
			return false;
	}
	vec_last(&writer->open)->value += value;
	for (size_t i = 0; i < path->depth; i++)
		if (view_frame(&writer->view, path->steps[i].frame)->origin &&
		    !add_part(&writer->open.at[i + 1], path->steps[i].frame, value))
			return false;
	return true;
}

struct error *json_write(FILE *out, const struct profile *profile,
			 const struct write_options *options)
{
	scoped(writer_free) struct writer writer = { .out = out,
						     .openings = DICT_OF(struct buffer) };
	const struct ordered_path *last = NULL;

	TRY(view_build(&writer.view, profile, &options->view, VIEW_FUNCTIONS));
	for (uint32_t id = 0; id < dict_count(&writer.view.frames); id++)
		if (!add_opening(&writer, view_frame(&writer.view, id)))
			return error_nomem();
	TRY(view_order(&writer.view, &(struct spellings){ writer.names, writer.last_names },
		       &writer.paths));
	if (!vec_push(&writer.open, (struct node){ 0 }))
		return error_nomem();
	fprintf(out, "{\"name\":\"all\",\"value\":%" PRIu64 ",\"children\":[\n", writer.view.total);
	vec_each(path, &writer.paths) {
		if (!dict_total(&writer.view.paths, path->id))
			continue;
		if (!put_path(&writer, path, last))
			return error_nomem();
		last = path;
	}
	close_down_to(&writer, 0);
	fputs("\n]}\n", out);
	return writer.text.failed ? error_nomem() : NULL;
}
