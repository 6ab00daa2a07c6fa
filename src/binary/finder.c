/* JOB_POINTS: the places in a binary where probes can go. */
#include "binary/finder.h"

#include "binary/go_image.h"
#include "binary/loose_files.h"

static void finder_free(struct finder *finder)
{
	builder_free(&finder->flow.functions);
	matcher_free(&finder->matcher);
	debug_file_close(&finder->debug);
	image_close(&finder->binary);
	vec_free(&finder->found);
	vec_free(&finder->names);
	vec_free(&finder->growers);
	vec_free(&finder->resolvers);
}

static void seek(struct finder *finder)
{
	if (finder->asked & ASK_USDT)
		finder_seek_usdt(finder);
	else
		finder_seek_functions(finder);
}

static void drop_unmatched(struct finder *finder)
{
	size_t kept = 0;

	vec_each(finding, &finder->found)
		if (match_patterns(&finder->matcher, finding->match) &&
		    image_offset(&finder->binary, finding->address))
			finder->found.at[kept++] = *finding;
	finder->found.len = kept;
}

static void find(struct finder *finder, const struct parser *parser)
{
	struct image *binary = &finder->binary;
	struct debug_link link = debug_link_of(binary);
	bool functions = !(finder->asked & ASK_USDT), exact = finder->asked & ASK_EXACT;

	finder->flow = (struct flow){
		.image = binary,
		.architecture = binary->header.e_ident[EI_CLASS] == ELFCLASS64 ?
					architecture_of(binary->header.e_machine) :
					NULL,
		.plt = image_section(binary, ".plt"),
		.go = image_is_go(binary),
		.has_landing_pads = image_section(binary, ".gcc_except_table").bytes.size,
	};
	builder_init(&finder->flow.functions, &binary->code);
	if (functions && !image_has_dwarf(binary) &&
	    !debug_file_find(parser, &link, !exact, &finder->debug))
		debug_file_close(&finder->debug);
	seek(finder);
	drop_unmatched(finder);
	if (!finder->found.len && !exact && finder->matcher.count) {
		finder->matcher.nearest.wanted = *finder->matcher.patterns;
		seek(finder);
	} else if (finder->found.len && functions && finder->flow.architecture) {
		finder_place_functions(finder);
	}
	drop_unmatched(finder);
	vec_sort_by_key(&finder->found);
}

/* Among aliases, the one that was asked for, and then the one that a programmer would write. */
static bool is_better(const struct finder *finder, const struct finding *a, const struct finding *b)
{
	const char *name_a = finder_name(finder, a->name), *name_b = finder_name(finder, b->name);
	int order = COMPARE(!a->match.literally, !b->match.literally);

	if (!order)
		order = COMPARE(strspn(name_a, "_"), strspn(name_b, "_"));
	return order ? order < 0 : strlen(name_a) < strlen(name_b);
}

/* Returns the one after those that make a point with @first. */
static const struct finding *merge(const struct finder *finder, const struct finding *first,
				   const struct finding **best, uint32_t *patterns)
{
	const struct finding *at = first, *end = finder->found.at + finder->found.len;

	*best = first;
	*patterns = 0;
	do {
		*patterns |= match_patterns(&finder->matcher, at->match);
		if (is_better(finder, at, *best))
			*best = at;
	} while (++at < end && at->address == first->address && !(finder->asked & ASK_ALIASES));
	return at;
}

static void write_point(struct finder *finder, const struct finding *finding, uint32_t patterns,
			struct buffer *out)
{
	autovec u64_vec returns = { 0 };
	struct lead lead = { 0 };
	bool all = false;

	if ((finder->asked & (ASK_RETURNS | ASK_USDT)) == ASK_RETURNS &&
	    finder->flow.architecture) {
		finder->failed |= !flow_returns(&finder->flow, finding->address, &returns, &all);
		lead = flow_lead(&finder->flow, finding->address);
	}
	/* Go has other registers, and an IFUNC's implementations jump into each other. */
	if (lead.size && (finding->go || finding->chosen))
		lead = (struct lead){ .loops = lead.loops };
	vec_each(address, &returns)
		*address = image_offset(&finder->binary, *address);
	buffer_cstring(out, finder_name(finder, finding->name));
	buffer_u64(out, patterns);
	buffer_u64(out, image_offset(&finder->binary, finding->address));
	buffer_u64(out, finding->semaphore);
	buffer_cstring(out, finding->arguments ? finding->arguments : "");
	buffer_u64(out, all);
	buffer_block(out, returns.at, returns.len * sizeof(*returns.at));
	buffer_add(out, &lead, sizeof(lead));
}

static void write_answer(struct finder *finder, uint64_t flags, uint64_t most, struct buffer *out)
{
	autovec struct buffer points = { 0 }, nearest = { 0 };
	autovec string_vec names = { 0 };
	uint64_t matches = 0;

	for (const struct finding *at = finder->found.at, *best;
	     at && at < finder->found.at + finder->found.len;) {
		uint32_t patterns;

		at = merge(finder, at, &best, &patterns);
		if (matches++ < most)
			write_point(finder, best, patterns, &points);
	}
	finder->failed |= !nearest_names(&finder->matcher.nearest, &names);
	vec_each(name, &names)
		buffer_cstring(&nearest, *name);
	buffer_u64(out, flags);
	buffer_u64(out, finder->flow.architecture ? finder->binary.header.e_machine : EM_NONE);
	buffer_u64(out, matches);
	buffer_cstring(out, finder_name(finder, finder->undecided));
	buffer_block(out, nearest.at, nearest.len);
	buffer_add(out, points.at, points.len);
	finder->failed |= points.failed || nearest.failed;
}

bool parser_points(const struct parser *parser, struct cursor input, struct buffer *out)
{
	autoclose int fd = parser->open(parser, &(struct file_request){ .place = PLACE_BINARY });
	scoped(finder_free) struct finder finder = { .asked = cursor_u64(&input) };
	uint64_t most = cursor_u64(&input), flags = 0;

	if (fd < 0)
		return false;
	matcher_init(&finder.matcher, input, finder.asked & ASK_EXACT);
	buffer_byte(&finder.names, '\0');
	if (has_elf_magic(fd)) {
		if (!image_open(&finder.binary, take_fd(&fd)))
			return false;
		find(&finder, parser);
		flags = POINTS_ELF | (finder.flow.go ? POINTS_GO : 0);
	}
	write_answer(&finder, flags, most, out);
	/* A damaged file is reported as such, and not as one that lacks the function. */
	return !finder.failed && !finder.names.failed && !finder.flow.functions.failed &&
	       matcher_is_sound(&finder.matcher) &&
	       (finder.found.len || finder.matcher.exact || !finder.binary.damaged);
}
