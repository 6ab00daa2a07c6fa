/* Seeded random profiles through the writers and back, and damaged copies through the readers. */
#include "unit.h"

#include <zlib.h>

#include "base/io.h"
#include "format/format.h"
#include "load/load.h"
#include "perfdata/tasks.h"
#include "profile/filter.h"

#define ROUNDS 150

static const char *keys[] = { "process", "tid" };
static const struct write_options plain = { .view.group_by = { keys, 1, 1 } };
static const struct write_options detailed = { .view = { { keys, 2, 2 }, true, false } };

static const char *random_name(uint64_t *seed, char name[64])
{
	static const char *const parts[] = { "a",  "b", "main", ";",	" ", "#", "1",
					     "\"", "<", "\n",	"\xff", "é", "(", "\\" };

	*name = '\0';
	for (uint32_t i = 0, count = 1 + next_random(seed) % 4; i < count; i++)
		snprintf(name + strlen(name), 16, "%s", parts[next_random(seed) % COUNT_OF(parts)]);
	return name;
}

static uint32_t random_location(uint64_t *seed, struct profile *profile)
{
	static const char *const paths[] = {
		"", "/bin/app", "/lib/libc.so.6", KERNEL_OBJECT, JIT_OBJECT, "/app/main.py"
	};
	const char *path = paths[next_random(seed) % COUNT_OF(paths)];
	size_t count = 1 + next_random(seed) % 3;
	struct profile_line lines[3];
	char name[64], file[64];

	for (size_t i = 0; i < count; i++) {
		random_name(seed, name);
		lines[i].function = profile_add_function(
			profile, name, name, random_name(seed, file), next_random(seed) % 3);
		lines[i].line = next_random(seed) % 100;
	}
	return profile_add_location(
		profile,
		&(struct profile_location){
			(uint64_t)next_random(seed) << 33,
			profile_add_object(profile, path, *path == '/' ? "abcd" : "",
					   *path && next_random(seed) % 2),
			ends_with(path, ".py") ? FRAME_RUNTIME : frame_kind_of("", path) },
		lines, count);
}

static void random_profile(uint64_t seed, struct profile *profile)
{
	uint32_t locations[20], stack[12];
	bool uneven = seed % 3 == 0;
	char process[64], tid[64];

	profile_init(profile);
	profile_set_unit(profile, "cpu", "nanoseconds");
	profile->period = 2 + next_random(&seed);
	profile->start_ns = next_random(&seed) * SECOND;
	profile->duration_ns = 1 + next_random(&seed);
	profile->lost = next_random(&seed) % 3;
	for (size_t i = 0; i < COUNT_OF(locations); i++)
		locations[i] = random_location(&seed, profile);
	for (uint32_t samples = 1 + next_random(&seed) % 200; samples--;) {
		const char *const labels[] = { "process", random_name(&seed, process), "tid",
					       random_name(&seed, tid) };
		size_t depth = next_random(&seed) % COUNT_OF(stack);
		uint64_t count = 1 + next_random(&seed) % 1000;

		for (size_t i = 0; i < depth; i++)
			stack[i] =
				locations[next_random(&seed) % (i < 3 ? COUNT_OF(locations) : 2)];
		profile_add_sample(
			profile, profile_add_stack(profile, stack, depth),
			profile_add_labels(profile, labels, COUNT_OF(labels)),
			(struct amount){ .count = count,
					 .weight = count * (uneven ? 1 + next_random(&seed) :
								     profile->period) });
	}
	profile_check_period(profile);
}

static struct buffer written(const struct profile *profile, const char *format,
			     const struct write_options *options)
{
	struct buffer text = { 0 };
	FILE *out = open_memstream(&text.at, &text.len);

	assert_ok(format_named(format)->write(out, profile, options));
	fclose(out);
	return text;
}

static struct error *read_back(const struct buffer *bytes, struct profile *profile)
{
	const struct naming_options naming = { 0 };
	autoclose int fd = memory_file(bytes->at, bytes->len);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return load_profiles((const char *[]){ path }, 1,
			     &(struct load_options){ .naming = &naming }, profile);
}

static void assert_written_alike(const struct profile *a, const struct profile *b,
				 const char *format, const struct write_options *options)
{
	autovec struct buffer one = written(a, format, options),
			      other = written(b, format, options);

	assert_int_equal(one.len, other.len);
	assert_memory_equal(one.at, other.at, one.len + 1);
}

TEST(pprof_loses_nothing)
{
	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		scoped(profile_free) struct profile original, copy = { 0 };
		autovec struct buffer file = { 0 };

		random_profile(seed, &original);
		file = written(&original, "pprof", &plain);
		assert_ok(read_back(&file, &copy));
		for (const struct format *format = formats; format->name; format++)
			if (!format->binary)
				assert_written_alike(&original, &copy, format->name, &detailed);
		assert_int_equal(dict_count(&copy.samples), dict_count(&original.samples));
		for (uint32_t id = 0; id < dict_count(&copy.samples); id++) {
			size_t depth, same_depth, lines;
			const uint32_t *theirs =
				profile_stack(&copy, profile_sample(&copy, id)->stack, &same_depth);
			const uint32_t *ours = profile_stack(
				&original, profile_sample(&original, id)->stack, &depth);

			assert_int_equal(depth, same_depth);
			assert_memory_equal(profile_amount(&copy, id),
					    profile_amount(&original, id), sizeof(struct amount));
			while (depth--)
				assert_int_equal(
					profile_location(&copy, theirs[depth], &lines)->address,
					profile_location(&original, ours[depth], &lines)->address);
		}
	}
}

static uint64_t number_after(const struct profile *profile, const char *format, const char *mark)
{
	autovec struct buffer text = written(profile, format, &plain);
	const char *at = strstr(text.at, mark);

	assert_non_null(at);
	return strtoull(at + strlen(mark), NULL, 10);
}

TEST(folded_comes_back_sorted_and_totals_agree)
{
	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		scoped(profile_free) struct profile original, copy = { 0 };
		autovec struct buffer file = { 0 };
		const char *last = "";
		uint64_t total = 0;

		random_profile(seed, &original);
		file = written(&original, "folded", &plain);
		assert_ok(read_back(&file, &copy));
		assert_written_alike(&original, &copy, "folded", &plain);
		for (char *rest = file.at, *line; (line = strsep(&rest, "\n")) && *line;
		     last = line) {
			char *count = strrchr(line, ' ');

			total += strtoull(count, NULL, 10);
			*count = '\0';
			assert_true(strcmp(last, line) < 0);
		}
		assert_int_equal(total, original.uneven ? profile_total(&original).count :
							  (profile_total(&original).weight +
							   original.period / 2) /
								  original.period);
		assert_int_equal(total, number_after(&original, "json", "\"value\":"));
		assert_int_equal(total, number_after(&original, "callgrind", "\ntotals: "));
		assert_int_equal(total, number_after(&original, "dot", "label=\"Total "));
		assert_int_equal(total, number_after(&copy, "text", ""));
		assert_int_equal(total,
				 number_after(&copy, "gprof", "[1]      100.0     0.000000"));
	}
}

static void assert_filtered(const char *folded, const struct filter *filter, const char *expected)
{
	scoped(profile_free) struct profile profile = { 0 };
	autovec struct buffer file = { 0 }, text = { 0 };

	buffer_text(&file, folded);
	assert_ok(read_back(&file, &profile));
	assert_ok(filter_apply(filter, &plain.view, &profile));
	text = written(&profile, "folded", &plain);
	assert_string_equal(text.at, expected);
}

TEST(fractions_are_rounded_to_the_nearest_count)
{
	assert_filtered("p;a 0.49\np;b 0.5\np;c 2.499\np;d 2.50\np;e 2.9\np;f 2.\n",
			&(struct filter){ 0 }, "p;b 1\np;c 2\np;d 3\np;e 3\np;f 2\n");
}

TEST(filters_keep_what_is_just_at_their_limit)
{
	static const char folded[] = "p;d 3\np;c 4\np;b 2\np;b 2\np;a 5\n";

	assert_filtered(folded, &(struct filter){ .min_count = 4 }, "p;a 5\np;b 4\np;c 4\n");
	assert_filtered(folded, &(struct filter){ .min_count = 5 }, "p;a 5\n");
	assert_filtered(folded, &(struct filter){ .top = 2 }, "p;a 5\np;b 4\n");
	assert_filtered(folded, &(struct filter){ .top = 4 }, "p;a 5\np;b 4\np;c 4\np;d 3\n");
}

static struct buffer unzipped(const struct buffer *zipped)
{
	autoclose int fd = memory_file(zipped->at, zipped->len);
	gzFile file = gzdopen(dup(fd), "r");
	struct buffer bytes = { 0 };

	assert_true(vec_reserve(&bytes, MIB));
	bytes.len = gzread(file, bytes.at, MIB);
	gzclose(file);
	return bytes;
}

TEST(damaged_input_is_read_or_refused)
{
	static const char script[] = "a b 1/2 [000] 1.5: 7 cycles:u: 1f x (/y)\n\t 10 in+0x1 "
				     "(inlined)\n  x.c:6\n\t 10 f(int) (/a (deleted))\n\nc 3 cs:\n";
	size_t refused = 0, rounds = 20 * ROUNDS;
	uint64_t seed = 1;

	for (size_t round = 0; round < rounds; round++) {
		scoped(profile_free) struct profile original, copy = { 0 };
		autovec struct buffer file = { 0 }, zipped = { 0 };
		struct error *error;

		random_profile(round % 7, &original);
		if (round % 3 == 0) {
			zipped = written(&original, "pprof", &plain);
			file = unzipped(&zipped);
		} else if (round % 3 == 1) {
			file = written(&original, "folded", &detailed);
		} else {
			buffer_text(&file, script);
		}
		for (size_t i = 0; i <= round % 4; i++) {
			size_t at = next_random(&seed) % file.len;

			file.at[at] = file.at[next_random(&seed) % file.len];
		}
		file.len -= round % 5 ? 0 : next_random(&seed) % file.len;
		error = read_back(&file, &copy);
		refused += !!error;
		for (const struct format *format = formats;
		     !error && round % 10 < 3 && format->name; format++)
			free(written(&copy, format->name, &detailed).at);
		error_free(error);
	}
	assert_in_range(refused, rounds / 20, rounds - rounds / 20);
}

TEST(later_mappings_replace_what_they_overlap)
{
	scoped(tasks_free) struct tasks tasks;
	uint64_t files[256] = { 0 }, seed = 9;

	tasks_init(&tasks);
	for (uint64_t file = 1; file < 2000; file++) {
		uint64_t start = next_random(&seed) % 200,
			 end = start + 1 + next_random(&seed) % 40;

		tasks_map(&tasks, 1,
			  (struct region){ .start = start,
					   .end = end,
					   .file = file % 5 ? file : FILE_NONE });
		for (uint64_t at = 0; at < COUNT_OF(files); at++) {
			const struct region *found = space_find(tasks_space(&tasks, 1, true), at);

			if (at >= start && at < end)
				files[at] = file % 5 ? file : FILE_NONE;
			assert_int_equal(found ? found->file : FILE_NONE, files[at]);
		}
	}
}

RUN_TESTS(T(pprof_loses_nothing), T(folded_comes_back_sorted_and_totals_agree),
	  T(damaged_input_is_read_or_refused), T(later_mappings_replace_what_they_overlap),
	  T(fractions_are_rounded_to_the_nearest_count),
	  T(filters_keep_what_is_just_at_their_limit))
