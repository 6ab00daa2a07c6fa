/* A flame graph that stands alone. It is whole without its script, which adds zoom and search. */
#include <inttypes.h>
#include <math.h>

#include "base/name.h"
#include "base/text.h"
#include "format/format.h"
#include "format/measure.h"
#include "page/assets.h"
#include "profile/order.h"
#include "profile/states.h"

/* src/page/svg.js has the first three too. */
#define WIDTH 1200
#define MARGIN 10
#define LETTER 7.3
#define ROW 17
#define ABOVE 72
#define BELOW 32
#define MAX_BOXES 20000 /* beyond which a browser grows slow; the narrowest are left out */
#define MAX_TITLE 300

struct box {
	uint64_t key; /* the inverse of the width, to sort the widest first */
	uint32_t frame, depth;
	bool of_waker;
	double start, of[2]; /* a plain profile has only AFTER */
};

struct writer {
	FILE *out;
	const struct profile *profile;
	const struct view *view;
	const struct diff *diff; /* or NULL */
	const struct unit *unit; /* or NULL, and then counts are followed by @noun */
	const char *noun;
	VEC(struct box) boxes, open;
	double all[2];
	uint64_t narrowest; /* the key from which boxes are left out; 0 if none is */
	struct dict named;  /* the frames whose whole name has been written */
	struct buffer name;
	bool has_wakers, failed;
};

static void writer_free(struct writer *writer)
{
	vec_free(&writer->boxes);
	vec_free(&writer->open);
	dict_free(&writer->named);
	vec_free(&writer->name);
}

static double width_of(const double of[2])
{
	return of[BEFORE] + of[AFTER];
}

/* A box is no wider than its parent, so none of those that stay hangs in the air. */
static void drop_narrowest(struct writer *writer)
{
	if (writer->boxes.len <= MAX_BOXES)
		return;
	vec_sort_by_key(&writer->boxes);
	writer->narrowest = writer->boxes.at[MAX_BOXES].key;
	writer->boxes.len = vec_count_up_to(&writer->boxes, writer->narrowest - 1);
}

static void close_down_to(struct writer *writer, size_t depth)
{
	while (writer->open.len > depth) {
		struct box box = writer->open.at[--writer->open.len];
		double width = width_of(box.of);

		/* Positive doubles are ordered as their bits are. */
		memcpy(&box.key, &width, sizeof(width));
		box.key = ~box.key;
		if (!writer->narrowest || box.key < writer->narrowest)
			writer->failed |= !vec_push(&writer->boxes, box);
		if (writer->boxes.len > 8 * MAX_BOXES)
			drop_narrowest(writer);
	}
}

static void open_box(struct writer *writer, uint32_t frame)
{
	struct box box = { .frame = frame,
			   .depth = writer->open.len + 1,
			   .start = width_of(writer->all) };

	box.of_waker =
		writer->open.len && (vec_last(&writer->open)->of_waker ||
				     !strcmp(view_frame(writer->view, frame)->name, WAKER_MARK));
	writer->has_wakers |= box.of_waker;
	writer->failed |= !vec_push(&writer->open, box);
}

static void add_path(struct writer *writer, const struct ordered_path *path)
{
	const struct diff *diff = writer->diff;
	double of[2] = { 0, (double)dict_total(&writer->view->paths, path->id) };
	uint32_t depth = 0;

	for (int side = BEFORE; diff && side <= AFTER; side++)
		of[side] = (double)diff->weights[path->id][side] * diff->sides[side].scale;
	if (width_of(of) <= 0)
		return;
	while (depth < MIN(path->depth, writer->open.len) &&
	       writer->open.at[depth].frame == path->steps[depth].frame)
		depth++;
	close_down_to(writer, depth);
	for (; depth < path->depth; depth++)
		open_box(writer, path->steps[depth].frame);
	for (int side = BEFORE; side <= AFTER; side++) {
		vec_each(box, &writer->open)
			box->of[side] += of[side];
		writer->all[side] += of[side];
	}
}

static struct error *lay_out(struct writer *writer)
{
	scoped(dict_free) struct dict spelt = { 0 };
	autovec struct buffer text = { 0 };
	autovec string_vec names = { 0 };
	autovec path_vec paths = { 0 };

	/* Functions of one name must not be mixed up with each other. */
	for (uint32_t id = 0; id < dict_count(&writer->view->frames); id++) {
		text.len = 0;
		buffer_printf(&text, "%s\t%" PRIu32, view_frame(writer->view, id)->name, id);
		if (dict_add(&spelt, text.at, text.len) != id || text.failed ||
		    !vec_push(&names, dict_key(&spelt, id)))
			return error_nomem();
	}
	TRY(view_order(writer->view, &(struct spellings){ names, names }, &paths));
	vec_each(path, &paths)
		add_path(writer, path);
	close_down_to(writer, 0);
	drop_narrowest(writer);
	return writer->failed ? error_nomem() : NULL;
}

/* @text is clean. */
static void put_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
}

static void put_colour(const struct writer *writer, const struct view_frame *frame,
		       const struct box *box)
{
	static const uint8_t waker[3] = { 130, 212, 204 };
	static const uint8_t colours[][3] = {
		[FRAME_USER] = { 246, 178, 107 },  [FRAME_KERNEL] = { 140, 186, 240 },
		[FRAME_JIT] = { 158, 210, 130 },   [FRAME_RUNTIME] = { 198, 168, 238 },
		[FRAME_MARK] = { 226, 160, 160 },  [FRAME_INLINED] = { 238, 216, 130 },
		[FRAME_GROUP] = { 205, 210, 218 },
	};
	const uint8_t *base = box->of_waker ? waker : colours[frame->kind];
	const double *of = box->of;
	uint32_t hash = 0;
	int shift;

	if (writer->diff) {
		double change = (of[AFTER] - of[BEFORE]) / MAX(MAX(of[AFTER], of[BEFORE]), 1e-300);
		int fade = (int)(125 * fabs(change));

		fprintf(writer->out, "#%02x%02x%02x", 228 - (change < 0 ? fade : 0),
			228 - fade * 3 / 4, 228 - (change > 0 ? fade : 0));
		return;
	}
	for (const char *c = frame->name; *c; c++)
		hash = hash * 31 + (uint8_t)*c;
	shift = (int)(hash * 2654435761U >> 27) - 16;
	fprintf(writer->out, "#%02x%02x%02x", base[0] + shift / 2, base[1] + shift,
		base[2] + shift / 2);
}

static void put_figures(const struct writer *writer, const double of[2])
{
	char spelt[SPELT_SIZE];

	if (!writer->diff) {
		if (writer->unit) {
			fputs(unit_spell(writer->unit, (uint64_t)of[AFTER], spelt), writer->out);
		} else {
			fprintf(writer->out, "%.0f ", of[AFTER]);
			put_text(writer->out, writer->noun);
		}
		if (of != writer->all)
			fprintf(writer->out, ", %.2f%%",
				100 * of[AFTER] / MAX(writer->all[AFTER], 1));
	} else if (diff_unit(writer->diff)) {
		fprintf(writer->out, "%.3f to %.3f %s", of[BEFORE], of[AFTER],
			diff_unit(writer->diff));
	} else {
		fprintf(writer->out, "%.2f%% to %.2f%%", 100 * of[BEFORE], 100 * of[AFTER]);
	}
}

/* The script searches whole names. One that is too long for a title is given once. */
static void put_whole_name(struct writer *writer, const char *name)
{
	uint32_t known = dict_count(&writer->named), id;

	if (!name[text_fit(name, MAX_TITLE)])
		return;
	id = dict_add(&writer->named, &name, sizeof(name));
	fprintf(writer->out, " data-long=\"%" PRIu32 "\"", id);
	if (id != known)
		return;
	fputs(" data-name=\"", writer->out);
	put_text(writer->out, name);
	fputc('"', writer->out);
}

static void put_box(struct writer *writer, const struct view_frame *frame, const struct box *box,
		    uint32_t rows)
{
	double whole = width_of(writer->all), span = WIDTH - 2 * MARGIN;
	double start = whole > 0 ? box->start / whole : 0;
	double share = whole > 0 ? width_of(box->of) / whole : 1;
	size_t letters = (size_t)MAX((share * span - 6) / LETTER, 0);
	uint32_t y = ABOVE + (rows - 1 - box->depth) * ROW;
	FILE *out = writer->out;

	fprintf(out, "<g data-at=\"%.12g %.12g %" PRIu32 "\"", start, share, box->depth);
	put_whole_name(writer, frame->name);
	if (frame->origin) {
		fputs(" data-origin=\"", out);
		put_text(out, frame->origin);
		fputc('"', out);
	}
	fputs("><title>", out);
	put_text(out, name_fit(&writer->name, frame->name, MAX_TITLE));
	fputs(" (", out);
	put_figures(writer, box->of);
	fputs(box->of_waker ? ", of waits that it ended" : "", out);
	if (frame->origin) {
		fputs(", from ", out);
		put_text(out, frame->origin);
	}
	fprintf(out,
		")</title><rect x=\"%.2f\" y=\"%" PRIu32 "\" width=\"%.2f\" height=\"%d\" fill=\"",
		MARGIN + start * span, y, share * span, ROW - 1);
	put_colour(writer, frame, box);
	fprintf(out, "\"/><text x=\"%.2f\" y=\"%" PRIu32 "\">", MARGIN + start * span + 3, y + 12);
	if (letters >= 3)
		put_text(out, name_fit(&writer->name, frame->name, letters));
	fputs("</text></g>\n", out);
}

static void put_start(FILE *out, uint32_t height)
{
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %" PRIu32
		"\" width=\"%d\" height=\"%" PRIu32
		"\" font-family=\"monospace\" font-size=\"12\">\n"
		"<style>svg:root{max-width:100%%;height:auto}"
		"#boxes g,.button{cursor:pointer}#boxes text{pointer-events:none}"
		"#boxes rect{stroke:#fff;stroke-width:.25}#boxes g:hover "
		"rect{stroke:#222;stroke-width:1}"
		".match rect{fill:#e879f9}.below{opacity:.55}.button{fill:#1d5fbf}</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height);
}

static void put_waits(const struct writer *writer)
{
	double seconds = (double)writer->profile->duration_ns / SECOND;

	fputs("Each thread's time counts for itself", writer->out);
	if (seconds > 0)
		fprintf(writer->out,
			": this is %.1f threads, on average, for the %.1f s of the run",
			writer->all[AFTER] / 1e6 / seconds, seconds);
	fputc('.', writer->out);
}

/* These come after the boxes, as the script keeps them in the window, above whatever is there. */
static void put_bars(const struct writer *writer, uint32_t height)
{
	static const struct {
		const char *id, *class;
		int from_right, y;
	} controls[] = {
		{ "search", "button", 0, 24 },	  { "reset", "button", 110, 24 },
		{ "matched", "", 0, 44 },	  { "next", "button", 0, 62 },
		{ "previous", "button", 60, 62 }, { "place", "", 150, 62 },
	};
	const char *waits = measure_of_waits(writer->profile);
	FILE *out = writer->out;

	fprintf(out,
		"<g id=\"top\"><rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n"
		"<text x=\"%d\" y=\"24\" font-size=\"16\" font-weight=\"bold\">%s: ",
		WIDTH, ABOVE - 2, MARGIN, writer->diff ? "Difference" : "Flame graph");
	put_figures(writer, writer->all);
	fprintf(out, "%s%s</text>\n<text x=\"%d\" y=\"44\" fill=\"#555\">%s%s%s</text>\n",
		!*waits	     ? "" :
		writer->diff ? " of time " :
			       " ",
		waits, MARGIN,
		writer->diff ?
			"Width is before plus after. Red grew, blue shrank." :
			"Orange is user code, yellow inlined, blue kernel, green JIT, violet "
			"interpreted.",
		!writer->has_wakers ? "" :
		writer->diff	    ? " Above -- is the waker." :
				      " Teal is the waker.",
		writer->narrowest ? " The narrowest are left out." : "");
	if (*waits) {
		fprintf(out, "<text x=\"%d\" y=\"62\" fill=\"#555\">", MARGIN);
		put_waits(writer);
		fputs("</text>\n", out);
	}
	for (size_t i = 0; i < COUNT_OF(controls); i++)
		fprintf(out,
			"<text id=\"%s\" class=\"%s\" x=\"%d\" y=\"%d\" text-anchor=\"end\"/>\n",
			controls[i].id, controls[i].class, WIDTH - MARGIN - controls[i].from_right,
			controls[i].y);
	fprintf(out,
		"</g>\n<g id=\"bottom\"><rect y=\"%" PRIu32
		"\" width=\"%d\" height=\"%d\" fill=\"#fff\"/>"
		"<text id=\"status\" x=\"%d\" y=\"%" PRIu32 "\"/></g>\n",
		height - BELOW, WIDTH, BELOW, MARGIN, height - 12);
}

static struct error *put_graph(struct writer *writer)
{
	static const struct view_frame all = { "all", "", "", .kind = FRAME_GROUP };
	uint32_t rows = 1;

	TRY(lay_out(writer));
	vec_each(box, &writer->boxes)
		rows = MAX(rows, box->depth + 1);
	put_start(writer->out, ABOVE + rows * ROW + BELOW);
	fprintf(writer->out, "<g id=\"boxes\"%s>\n", writer->narrowest ? " data-partial=\"\"" : "");
	put_box(writer, &all, &(struct box){ .of = { writer->all[BEFORE], writer->all[AFTER] } },
		rows);
	vec_each(box, &writer->boxes)
		put_box(writer, view_frame(writer->view, box->frame), box, rows);
	fputs("</g>\n", writer->out);
	put_bars(writer, ABOVE + rows * ROW + BELOW);
	fprintf(writer->out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", svg_script);
	return writer->name.failed || writer->named.failed ? error_nomem() : NULL;
}

struct error *svg_write(FILE *out, const struct profile *profile,
			const struct write_options *options)
{
	scoped(view_free) struct view view = { 0 };
	scoped(writer_free) struct writer writer = { .out = out,
						     .profile = profile,
						     .view = &view };
	const struct view_options exact = view_exactly(profile, options->view);
	autovec struct buffer unit = { 0 };

	TRY(view_build(&view, profile, &exact, VIEW_FUNCTIONS));
	text_clean(&unit, view.unit);
	writer.unit = measure_unit(profile);
	writer.noun = buffer_string(&unit);
	writer.failed = unit.failed;
	return put_graph(&writer);
}

struct error *svg_write_diff(FILE *out, const struct diff *diff,
			     const struct write_options *options)
{
	scoped(writer_free) struct writer writer = {
		.out = out, .profile = &diff->both, .view = &diff->view, .diff = diff
	};

	(void)options;
	return put_graph(&writer);
}
