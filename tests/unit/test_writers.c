#include "unit.h"

#include "export/exporter.h"
#include "format/in_memory.h"
#include "profile/graph.h"
#include "top/lines.h"

static const char *by_process[] = { "process" };
static const struct write_options options = { .view.group_by = { by_process, 1, 1 } };

/* @frames are separated by |, root first; NAME@OBJECT gives one an object. */
static void add(struct profile *profile, const char *process, const char *frames, uint64_t count)
{
	autofree char *copy = strdup(frames);
	uint32_t stack[16], *top = stack + COUNT_OF(stack);

	for (char *rest = copy, *frame; *frames && (frame = strsep(&rest, "|"));) {
		const char *name = strsep(&frame, "@");

		*--top =
			profile_add_named(profile,
					  &(struct profile_location){
						  .object = profile_add_object(
							  profile, frame ? frame : "", "", false) },
					  name);
	}
	profile_add_sample(profile, profile_add_stack(profile, top, stack + COUNT_OF(stack) - top),
			   profile_add_labels(profile, (const char *[]){ "process", process }, 2),
			   (struct amount){ .count = count, .weight = count });
}

TEST(folded_is_sorted_merged_and_unambiguous)
{
	scoped(profile_free) struct profile profile;
	autofree char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	profile_init(&profile);
	add(&profile, "p", "main|z", 1);
	add(&profile, "p", "main|a;b", 2);
	add(&profile, "p", "main|a:b", 3);
	add(&profile, "p", "main@other|z", 4);
	add(&profile, "worker 1", "", 5);
	add(&profile, "", "new\nline", 6);
	assert_ok(folded_write(out, &profile, &options));
	fclose(out);
	assert_string_equal(text,
			    "[unknown];new\\x0aline 6\np;main;a:b 5\np;main;z 5\nworker #1 5\n");
}

/* Without cob=, a reader looks for the callee in the caller's binary, and finds two functions. */
TEST(callgrind_names_the_binary_of_a_callee)
{
	scoped(profile_free) struct profile profile;
	autofree char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	profile_init(&profile);
	add(&profile, "p", "main@/app|read@/libc", 3);
	assert_ok(callgrind_write(out, &profile, &options));
	fclose(out);
	assert_non_null(strstr(text, "\nob=(2)\nfl=(1)\nfn=(3)\n0 0\n"
				     "cob=(3) /libc\ncfi=(1)\ncfn=(4) read\ncalls=3 0\n0 3\n"
				     "\nob=(3)\nfl=(1)\nfn=(4)\n0 3\n"));
}

static void assert_node(const struct graph *graph, const char *name, uint64_t self, uint64_t total)
{
	uint64_t incoming = 0, found = 0;

	vec_each(node, &graph->nodes) {
		if (strcmp(node->name, name) != 0)
			continue;
		found++;
		assert_int_equal(node->self, self);
		assert_int_equal(node->total, total);
		vec_each(edge, &graph->edges)
			incoming += &graph->nodes.at[edge->callee] == node ? edge->count : 0;
	}
	assert_int_equal(found, 1);
	assert_int_equal(incoming, total);
}

TEST(graph_counts_a_function_once_in_each_sample)
{
	scoped(profile_free) struct profile profile;
	scoped(graph_free) struct graph graph = { 0 };

	profile_init(&profile);
	add(&profile, "f", "f|f|f", 1);
	add(&profile, "f", "f|g|f|g|f|leaf", 10);
	add(&profile, "f", "g|f", 100);
	add(&profile, "f", "g|g@lib/other.so", 50);
	assert_ok(graph_build(&graph, &profile, &options.view, false));
	assert_node(&graph, "f", 101, 111);
	assert_node(&graph, "g", 0, 160);
	assert_node(&graph, "f'2", 0, 10);
	assert_node(&graph, "leaf", 10, 10);
	assert_node(&graph, "g [other.so]", 50, 50);
	assert_node(&graph, "f [group]", 0, 161);
}

static void weigh(struct profile *profile, const char *type, const char *unit, struct amount amount)
{
	profile_init(profile);
	profile_set_unit(profile, type, unit);
	profile->unsampled = true;
	add(profile, "app", "main|f", 1);
	*profile_amount(profile, 0) = amount;
}

static struct error *write_table(FILE *out, const void *profile)
{
	return lines_print(out, profile, &(struct top_settings){ .min_count = 3 });
}

TEST(top_gets_weights_through_the_wire_and_spells_them)
{
	static const char *const cases[][5] = {
		{ "alloc_space", "bytes", "  1.50 MiB in", " Bytes  Function", "% 1.50 MiB  f\n" },
		{ "kprobe:f*", "nanoseconds", "  1.57 ms in", " Time  Function",
		  "%  1.57 ms  f\n" },
		{ "a:b", "count", "  1572864 hits in", " Hits  Function", "%  1572864  f\n" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		const struct amount amount = { 2, 3 << 19, i == 2 ? 3 << 19 : 40, 2e12 };
		scoped(profile_free) struct profile sent, got;
		autovec struct buffer wire = { 0 }, table = { 0 };

		weigh(&sent, cases[i][0], cases[i][1], amount);
		profile_init(&got);
		assert_ok(pprof_to_memory(&sent, &wire));
		assert_ok(pprof_from_memory(buffer_cursor(&wire), "the wire", &got));
		assert_memory_equal(profile_amount(&got, 0), &amount, sizeof(amount));
		assert_ok(write_to_memory(write_table, &got, &table));
		for (size_t part = 2; part < COUNT_OF(*cases); part++)
			assert_non_null(strstr(table.at, cases[i][part]));
	}
}

TEST(pushes_keep_the_unit_under_a_type_that_pyroscope_takes)
{
	const struct amount amount = { 2, 5000, 40, 0 };
	scoped(profile_free) struct profile sent, got;
	const struct push_job job = { &(struct push_settings){ 0 }, &options.view.group_by, "web1",
				      &sent };
	scoped(parts_free) part_vec parts = { 0 };

	weigh(&sent, "uprobe:/lib/x-1.so:cpu_*", "nanoseconds", amount);
	profile_init(&got);
	assert_ok(pyroscope_exporter.split(&job, &parts));
	assert_int_equal(parts.len, 1);
	assert_ok(pprof_from_memory(buffer_cursor(&parts.at->body), "the push", &got));
	assert_string_equal(profile_string(&got, got.type), "uprobe__lib_x_1_so_core__");
	assert_true(profile_unit_is(&got, "nanoseconds"));
	assert_memory_equal(profile_amount(&got, 0), &amount, sizeof(amount));
}

TEST(amounts_have_three_digits_at_every_scale)
{
	static const struct {
		uint64_t bytes;
		const char *text;
	} cases[] = {
		{ 0, "0 B" },	       { 1023, "1023 B" },	{ 1024, "1.00 KiB" },
		{ 10239, "10.0 KiB" }, { MIB - 1, "1.00 MiB" }, { INT64_MAX, "8388608 TiB" }
	};
	scoped(profile_free) struct profile profile;
	char text[SPELT_SIZE];

	weigh(&profile, "inuse_space", "bytes", (struct amount){ 0 });
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_string_equal(unit_spell(unit_of(&profile), cases[i].bytes, text),
				    cases[i].text);
}

RUN_TESTS(T(top_gets_weights_through_the_wire_and_spells_them),
	  T(pushes_keep_the_unit_under_a_type_that_pyroscope_takes),
	  T(amounts_have_three_digits_at_every_scale), T(folded_is_sorted_merged_and_unambiguous),
	  T(graph_counts_a_function_once_in_each_sample), T(callgrind_names_the_binary_of_a_callee))
