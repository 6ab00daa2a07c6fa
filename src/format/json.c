/* The tree that d3-flame-graph reads. Values are inclusive. */
#include <inttypes.h>

#include "base/text.h"
#include "format/format.h"
#include "profile/order.h"

struct writer {
	FILE *out;
	struct view view;
	struct dict openings; /* each frame's {"name":... */
	string_vec by_frame;
	string_vec names;
	path_vec paths;
	u64_vec open; /* the values so far of the nodes that are open, the root's first */
};

static void writer_free(struct writer *writer)
{
	view_free(&writer->view);
	dict_free(&writer->openings);
	vec_free(&writer->by_frame);
	vec_free(&writer->names);
	vec_free(&writer->paths);
	vec_free(&writer->open);
}

static bool add_opening(struct writer *writer, const struct view_frame *frame)
{
	const char *library = frame->kind == FRAME_KERNEL  ? "kernel" :
			      frame->kind == FRAME_JIT	   ? "jit" :
			      frame->kind == FRAME_RUNTIME ? "runtime" :
			      frame->kind == FRAME_INLINED ? "inlined" :
							     NULL;
	autovec struct buffer text = { 0 };
	uint32_t id;

	buffer_text(&text, "{\"name\":");
	text_json(&text, frame->name);
	if (library)
		buffer_printf(&text, ",\"libtype\":\"%s\"", library);
	buffer_text(&text, ",\"children\":[");
	id = dict_add(&writer->openings, text.at, text.len);
	return !text.failed && id != DICT_NONE && vec_push(&writer->names, frame->name) &&
	       vec_push(&writer->by_frame, dict_key(&writer->openings, id));
}

/* A node's value follows its children, so that nothing has to be held but the open nodes. */
static void close_down_to(struct writer *writer, size_t depth)
{
	for (; writer->open.len > depth + 1; writer->open.len--) {
		fprintf(writer->out, "],\"value\":%" PRIu64 "}", *vec_last(&writer->open));
		vec_last(&writer->open)[-1] += *vec_last(&writer->open);
	}
}

static bool put_path(struct writer *writer, const struct ordered_path *path,
		     const struct ordered_path *last)
{
	size_t shared = 0;

	while (last && shared < MIN(path->depth, last->depth) &&
	       path->steps[shared].frame == last->steps[shared].frame)
		shared++;
	close_down_to(writer, shared);
	if (last && shared < last->depth)
		fputs(",\n", writer->out);
	for (; shared < path->depth; shared++) {
		fputs(writer->by_frame.at[path->steps[shared].frame], writer->out);
		if (!vec_push(&writer->open, 0))
			return false;
	}
	*vec_last(&writer->open) += dict_total(&writer->view.paths, path->id);
	return true;
}

struct error *json_write(FILE *out, const struct profile *profile,
			 const struct write_options *options)
{
	scoped(writer_free) struct writer writer = { .out = out };
	const struct ordered_path *last = NULL;

	TRY(view_build(&writer.view, profile, &options->view, VIEW_NAMES));
	for (uint32_t id = 0; id < dict_count(&writer.view.frames); id++)
		if (!add_opening(&writer, view_frame(&writer.view, id)))
			return error_nomem();
	TRY(view_order(&writer.view, &(struct spellings){ writer.names, writer.names },
		       &writer.paths));
	if (!vec_push(&writer.open, 0))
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
	return NULL;
}
