#include "load/recognise.h"

#include <fnmatch.h>

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define KEEP_PPROF "keep a .pb.gz to report from"
#define JFR_REMEDY \
	"convert the recording to folded stacks or pprof, as async-profiler's jfrconv does"
#define V8_REMEDY "give a .cpuprofile, as node --cpu-prof writes"
#define GO_REMEDY "ask for it without debug=, or convert it with go tool pprof -proto"

/* What people mistake for an input, so that they are told more than of a bad first line. */
struct other {
	const char *what, *remedy;
};

static const struct {
	const char *start;
	size_t len;
	struct other is;
} by_magic[] = {
	{ MAGIC("\x28\xb5\x2f\xfd"), { "compressed with zstd", "pipe it through zstdcat" } },
	{ MAGIC("\3757zXZ"), { "compressed with xz", "pipe it through xzcat" } },
	{ MAGIC("BZh91AY"), { "compressed with bzip2", "pipe it through bzcat" } },
	{ MAGIC("\4\"M\30"), { "compressed with lz4", "pipe it through lz4cat" } },
	{ MAGIC("PK\3\4"), { "a zip archive", "unpack it" } },
	{ MAGIC("\177ELF"), { "a program", "profile it with stacktally record" } },
	{ MAGIC("# callgrind format"),
	  { "in callgrind's format, which is only written", KEEP_PPROF } },
	{ MAGIC("FLR\0"), { "a Java Flight Recorder (JFR) file, which is not read", JFR_REMEDY } },
	{ MAGIC("gmon\1\0"),
	  { "gprof's gmon.out, which has no stacks",
	    "profile the program with stacktally record" } },
	{ MAGIC("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"),
	  { "a CPU profile of gperftools, which is not read", "convert it with pprof -proto" } },
	{ MAGIC("v8-version,"), { "V8's log from --prof, which is not read", V8_REMEDY } },
	{ MAGIC("# tracer: "),
	  { "ftrace's text, which is not read", "record the events with perf record -g" } },
};

/* Patterns of the first line that is no comment. */
static const struct {
	const char *line;
	struct other is;
} by_line[] = {
	{ "heap profile: *@*",
	  { "a heap profile of Go or gperftools as text, which is not read", GO_REMEDY } },
	{ "* profile: total [0-9]*",
	  { "one of Go's profiles as text, which is not read", GO_REMEDY } },
	{ "--- *:", { "Go's mutex or block profile as text, which is not read", GO_REMEDY } },
	{ "goroutine [0-9]* \\[*\\]:",
	  { "a dump of Go's goroutines, which is not read", GO_REMEDY } },
	{ "heap_v2/[0-9]*",
	  { "a heap profile of jemalloc, which is not read",
	    "convert it with jeprof --collapsed" } },
	{ "jdk.[A-Z]* {", { "a JFR recording as text, which is not read", JFR_REMEDY } },
	{ "Sampling at [0-9]* Hertz of *[!0-9]",
	  { "the text of bcc's profile, which is not read", "run that with -f" } },
	{ "<[?]xml *>", { "XML or an SVG picture", "give the profile that it was made from" } },
	{ "<svg *>", { "an SVG picture", "give the profile that it was made from" } },
	{ "<![Dd][Oo][Cc][Tt][Yy][Pp][Ee] *>",
	  { "a web page", "give the profile that it was made from" } },
};

#define SPEEDSCOPE                                                                               \
	{                                                                                        \
		"a speedscope file, which is not read", "have its profiler write folded stacks " \
							"or pprof, as py-spy does with -f raw"   \
	}
#define CHROME_TRACE                                              \
	{                                                         \
		"a trace of Chrome, which is not read", V8_REMEDY \
	}

/* Keys of the outermost object. The first that is here decides. */
static const struct {
	const char *key;
	json_read_fn *read;
	struct other is;
} by_key[] = {
	{ "nodes", .read = cpuprofile_read },
	{ "data", .read = bpftrace_read_json },
	{ "profiles", .is = SPEEDSCOPE },
	{ "traceEvents", .is = CHROME_TRACE },
	{ "ph", .is = CHROME_TRACE },
	{ "head",
	  .is = { "V8's heap profile, or its CPU profile of before 2016, which are not read",
		  V8_REMEDY } },
	{ "snapshot", .is = { "V8's heap snapshot, which has no samples", V8_REMEDY } },
	{ "recording", .is = { "a JFR recording as JSON, which is not read", JFR_REMEDY } },
	{ "linux-perf-json-version",
	  .is = { "the JSON of perf data convert, which is not read", "give the perf.data" } },
	{ "threads", .is = { "a file of the Firefox Profiler, which is not read",
			     "give the perf.data, or folded stacks" } },
	{ "value", .is = { "a flame graph's JSON, which is only written", KEEP_PPROF } },
	{ "children", .is = { "a flame graph's JSON, which is only written", KEEP_PPROF } },
};

static struct error *refuse(const struct input *input, struct other other)
{
	return error_new("%s is %s; %s", input->name, other.what, other.remedy);
}

static struct error *read_json(struct input *input, const struct read_options *options,
			       struct profile *profile)
{
	scoped(json_scan_free) struct json_scan scan = { 0 };
	struct cursor start;
	bool in_array;

	TRY(json_scan_init(&scan, input));
	start = scan.from;
	in_array = json_peek(&scan) == '[';
	if (in_array)
		json_open(&scan, '[');
	json_open(&scan, '{');
	for (const char *key; (key = json_key(&scan)); json_skip(&scan)) {
		for (size_t i = 0; i < COUNT_OF(by_key); i++) {
			if (strcmp(key, by_key[i].key) != 0 || (by_key[i].read && in_array))
				continue;
			scan.from = start;
			return by_key[i].read ? by_key[i].read(&scan, input, options, profile) :
						refuse(input, by_key[i].is);
		}
	}
	TRY(json_check(&scan, input));
	return refuse(input, (struct other){ "JSON, but neither V8's .cpuprofile nor bpftrace's",
					     "give folded stacks, pprof or perf.data" });
}

static struct error *read_text(struct input *input, const struct read_options *options,
			       struct profile *profile)
{
	autofree char *first = NULL;
	const char *line;
	size_t len;

	while ((line = input_line(input, &len)) && (!len || line[strspn(line, " \t")] == '#'))
		continue;
	if (!line)
		return input_check(input);
	for (size_t i = 0; len < HEAD_BYTES && i < COUNT_OF(by_line); i++)
		if (!fnmatch(by_line[i].line, line, 0))
			return refuse(input, by_line[i].is);
	first = strdup(line);
	if (!first)
		return error_nomem();
	if (bpftrace_detect(first, input_peek(input, HEAD_BYTES)))
		return bpftrace_read(input, first, options, profile);
	if (perf_script_detect(first, input_peek(input, HEAD_BYTES)))
		return perf_script_read(input, first, options, profile);
	if (options->event)
		warn_with(options->warn, "%s has folded stacks, which name no event; all are taken",
			  input->name);
	return folded_read(input, first, options, profile);
}

struct error *recognise_and_read(struct input *input, const struct read_options *options,
				 struct profile *profile)
{
	struct cursor head = input_peek(input, HEAD_BYTES);

	for (size_t i = 0; i < COUNT_OF(by_magic); i++)
		if (head.size >= by_magic[i].len &&
		    !memcmp(head.data, by_magic[i].start, by_magic[i].len))
			return refuse(input, by_magic[i].is);
	if (pprof_detect(head))
		return pprof_read(input, options, profile);
	input_expect_text(input);
	return json_detect(input_peek(input, HEAD_BYTES)) ? read_json(input, options, profile) :
							    read_text(input, options, profile);
}
