/* Where interpreted frames go among the native ones, and what is hidden. made_up.h has the words.
 */
#include "made_up.h"

#define LOOP "rt:PyEval"

#define set_up world_set_up
#define tear_down world_tear_down

static const char *interleaved(const char *words, enum stop stop, bool waiting)
{
	struct sample_key key = key_in(&world.raw, words, stop);

	key.waiting = waiting;
	count(key, 1);
	return named();
}

#define assert_ended(stop, raw, expected) \
	assert_string_equal(interleaved(raw, stop, false), expected " = 1")
#define assert_whole(raw, expected) assert_ended(STOP_COMPLETE, raw, expected)
#define assert_waiting(raw, expected) \
	assert_string_equal(interleaved(raw, STOP_COMPLETE, true), expected " = 1")

static struct runtime_info *interpreter(void)
{
	return &binaries_find(&world.binaries, INTERPRETER)->runtime;
}

/* As CPython 3.9, whose loop has a cold part too. */
static void use_no_anchors(void)
{
	const uint64_t hot = frame_of(LOOP).offset, cold = frame_of(LOOP ".cold").offset;

	interpreter()->loop[0] = (struct file_range){ hot, hot + FUNCTION_BYTES };
	interpreter()->loop[1] = (struct file_range){ cold, cold + FUNCTION_BYTES };
}

TEST(native_stack_is_left_as_it_is)
{
	assert_whole("k:read lib:read f f main", "k:read lib:read f f main");
	/* With no interpreted frame to show in their place, the interpreter's own stay. */
	assert_whole("rt:PyMalloc rt:? rt:Py_Main main", "rt:PyMalloc rt:? rt:Py_Main main");
	assert_whole(LOOP " main |0", LOOP " main");
}

TEST(each_run_goes_just_inside_its_anchor)
{
	world.runtimes.internals = true;
	assert_whole("lib:crc " LOOP " main py:b py:a |1", "lib:crc py:b py:a " LOOP " main");
	assert_whole(LOOP " lib:sort " LOOP " main py:key |0 py:b py:a |2",
		     "py:key " LOOP " lib:sort py:b py:a " LOOP " main");
	assert_whole("k:read lib:read " LOOP " main py:a |2", "k:read lib:read py:a " LOOP " main");
}

TEST(runs_with_one_anchor_keep_their_order)
{
	world.runtimes.internals = true;
	assert_whole("f " LOOP " main py:b |1 py:a |1", "f py:b py:a " LOOP " main");
	assert_whole("f " LOOP " " LOOP " main |1 py:a |2", "f " LOOP " py:a " LOOP " main");
}

TEST(anchor_that_was_not_found_puts_its_run_outermost)
{
	world.runtimes.internals = true;
	assert_ended(STOP_NO_RULE, "f lib:g py:b py:a |2", "f lib:g py:b py:a [truncated]");
	assert_ended(STOP_NO_RULE, LOOP " lib:g py:b |0 py:a |2",
		     "py:b " LOOP " lib:g py:a [truncated]");
}

TEST(last_run_of_a_whole_stack_needs_no_end)
{
	world.runtimes.internals = true;
	assert_whole(LOOP " lib:g main py:b |0 py:a", "py:b " LOOP " lib:g main py:a");
}

TEST(plumbing_is_hidden_and_native_code_between_runs_is_not)
{
	assert_whole(LOOP " rt:PyObject_Call lib:sort rt:cfunction_call " LOOP
			  " rt:Py_Main main _start py:key |0 py:a |4",
		     "py:key lib:sort py:a main _start");
}

TEST(work_of_the_interpreter_stays_at_the_leaf)
{
	assert_whole("rt:list_sort rt:cfunction_call " LOOP " main py:a |2",
		     "rt:list_sort py:a main");
	assert_whole("rt:PyDict_Get rt:? " LOOP " main py:a |2", "py:a main");
}

TEST(interpreter_that_only_leads_from_run_to_run_is_hidden)
{
	assert_whole(LOOP " rt:map_next rt:list_extend " LOOP " main py:b |0 py:a |3",
		     "py:b py:a main");
	/* A library in between shows that more is going on. */
	assert_whole(LOOP " rt:map_next lib:sum rt:builtin " LOOP " main py:b |0 py:a |4",
		     "py:b rt:map_next lib:sum rt:builtin py:a main");
}

TEST(entry_of_the_thread_stays_though_it_is_plumbing)
{
	assert_whole(LOOP " rt:Py_Main rt:? py:a |0", "py:a rt:?");
	assert_ended(STOP_NO_RULE, LOOP " rt:Py_Main rt:? py:a |0", "py:a [truncated]");
}

TEST(inlined_plumbing_is_hidden_too)
{
	const char *raw = "rt:Py_INCREF<list_sort rt:grow<PyList_Append " LOOP " main py:a |2";

	assert_whole(raw, "rt:list_sort py:a main");
	world.runtimes.internals = true;
	assert_whole(raw, "rt:Py_INCREF<list_sort rt:grow<PyList_Append py:a " LOOP " main");
}

TEST(shim_of_the_interpreter_is_hidden)
{
	send_function(&world.raw, frame_of("py:shim").file, "__init__", "__init__");
	assert_whole(LOOP " main py:__init__ py:shim py:a |0", "py:__init__ py:a main");
}

TEST(callers_of_missing_frames_are_left_out)
{
	const char *natives = "f " LOOP " lib:g " LOOP " lib:h " LOOP " main";
	char raw[256];

	world.runtimes.internals = true;
	snprintf(raw, sizeof(raw), "%s py:c", natives);
	assert_ended(STOP_INTERPRETER, raw, "f py:c [truncated]");
	snprintf(raw, sizeof(raw), "%s py:c |1 py:b", natives);
	assert_ended(STOP_INTERPRETER, raw, "f py:c " LOOP " lib:g py:b [truncated]");
	assert_ended(STOP_DEPTH, raw, "f py:c " LOOP " lib:g py:b [truncated]");
	snprintf(raw, sizeof(raw), "%s py:c |1", natives);
	assert_ended(STOP_INTERPRETER, raw, "f py:c " LOOP " lib:g [truncated]");
	/* Here it is the native walk that has ended, and nothing interpreted is missing. */
	assert_ended(STOP_NO_RULE, raw,
		     "f py:c " LOOP " lib:g " LOOP " lib:h " LOOP " main [truncated]");
}

TEST(without_anchors_each_loop_runs_one_frame)
{
	use_no_anchors();
	world.runtimes.internals = true;
	assert_whole(LOOP ".cold lib:g " LOOP "+15 main py:b py:a",
		     "py:b " LOOP ".cold lib:g py:a " LOOP " main");
	world.runtimes.internals = false;
	assert_whole("f " LOOP " lib:g " LOOP " main py:b py:a", "f py:b lib:g py:a main");
}

TEST(without_anchors_a_whole_stack_is_paired_from_the_root)
{
	use_no_anchors();
	assert_whole(LOOP " lib:g " LOOP " main py:a", "lib:g py:a main");
	assert_whole(LOOP " lib:g " LOOP " main py:c py:b py:a", "py:c py:b lib:g py:a main");
}

TEST(without_anchors_a_truncated_stack_is_paired_from_the_leaf)
{
	use_no_anchors();
	assert_ended(STOP_NO_RULE, LOOP " lib:g " LOOP " lib:h py:c py:b py:a",
		     "py:c lib:g py:b lib:h py:a [truncated]");
	world.runtimes.internals = true;
	assert_ended(STOP_INTERPRETER, LOOP " lib:g " LOOP " lib:h " LOOP " main py:c py:b",
		     "py:c " LOOP " lib:g py:b " LOOP " [truncated]");
}

#define OTHER_LOOP "rt2:PyEval"
#define NESTED "f " LOOP " lib:g " OTHER_LOOP " lib:h " LOOP " main "

TEST(runs_of_two_interpreters_go_by_their_own_anchors)
{
	assert_whole(NESTED "py:c |1 py:a |5 @rt2 py:b2 py:b1 |3",
		     "f py:c lib:g py:b2 py:b1 lib:h py:a main");
	assert_whole(NESTED "@rt2 py:b |3", "f lib:g py:b lib:h main");
	use_no_anchors();
	assert_whole(NESTED "py:c py:a @rt2 py:b |3", "f py:c lib:g py:b lib:h py:a main");
}

TEST(stack_ends_where_either_interpreter_breaks)
{
	assert_ended(STOP_INTERPRETER, NESTED "py:c |1 py:a |5 @rt2", "f py:c lib:g [truncated]");
	assert_ended(STOP_INTERPRETER, NESTED "py:c |1 @rt2 py:b |3", "f py:c lib:g [truncated]");
	assert_ended(STOP_INTERPRETER, NESTED "@rt2 py:b |3", "f [truncated]");
	assert_ended(STOP_NO_RULE, "f " LOOP " " OTHER_LOOP " g py:c |1 py:a |4 @rt2 py:b |4",
		     "f py:c g [truncated]");
}

TEST(interpreted_frame_has_its_line_and_file)
{
	const struct profile *profile = &world.profile;
	const struct profile_function *function;
	const struct profile_location *leaf;
	size_t size;

	assert_whole(LOOP " main py:a+4 py:a+2 py:a |0", "py:a+4 py:a+2 py:a main");
	leaf = profile_location(
		profile, *profile_stack(profile, profile_sample(profile, 0)->stack, &size), &size);
	function = profile_function(profile, leaf->lines->function);
	assert_int_equal(leaf->lines->line, FIRST_LINE + 3);
	assert_int_equal(function->first_line, FIRST_LINE);
	assert_string_equal(profile_string(profile, function->file), "app.py");
}

TEST(function_that_never_came_or_makes_no_sense_is_still_a_frame)
{
	struct sample_key key = { .stop = STOP_COMPLETE };

	send_function(&world.raw, frame_of("py:nameless").file, "", "app.py");
	raw_profile_add_walk(&world.raw, stack_of(LOOP " main py:nameless py:lost |0"), &key);
	count(key, 1);
	assert_named("py:[interpreted] py:[interpreted] main = 1");
}

TEST(unknown_version_is_native_code_and_one_warning)
{
	*interpreter() = (struct runtime_info){ .kind = RUNTIME_PYTHON, .version = "3.99" };
	assert_whole("rt:Py_INCREF<list_sort " LOOP " main",
		     "rt:Py_INCREF<list_sort " LOOP " main");
	assert_whole(LOOP " main", LOOP " main");
	assert_non_null(strstr(buffer_string(&world.warnings), "Python 3.99 is not one of"));
	assert_ptr_equal(strchr(world.warnings.at, '\n'), vec_last(&world.warnings));
}

TEST(recording_of_perf_hides_nothing_and_warns_of_nothing)
{
	world.runtimes.walked = false;
	assert_whole("rt:Py_INCREF<list_sort " LOOP " main",
		     "rt:Py_INCREF<list_sort " LOOP " main");
	interpreter()->walkable = false;
	assert_whole(LOOP " main", LOOP " main");
	assert_string_equal(buffer_string(&world.warnings), "");
}

TEST(wait_begins_at_the_scheduler)
{
	assert_waiting("k:prog k:trace k:__schedule k:sleep main", "k:__schedule k:sleep main");
	assert_waiting("k:1 k:2 k:3 k:4 k:5 k:__schedule main", "k:__schedule main");
	assert_waiting("k:prog k:__schedule " LOOP " main py:a |2", "k:__schedule py:a main");
}

TEST(only_the_tracing_of_a_wait_is_cut_off)
{
	assert_whole("k:pick k:__schedule main", "k:pick k:__schedule main");
	assert_waiting("k:1 k:2 k:3 k:4 k:5 k:6 k:__schedule",
		       "k:1 k:2 k:3 k:4 k:5 k:6 k:__schedule");
	assert_waiting("k:sleep main", "k:sleep main");
	assert_waiting("f __schedule main", "f __schedule main");
}

/* The words of @text that start with @prefix, or with @wanted false the others. */
static void pick(struct buffer *out, const char *text, const char *prefix, bool wanted)
{
	char word[32];

	for (int len; sscanf(text, "%31s%n", word, &len) == 1 && *word != '='; text += len)
		if (*word != '|' && starts_with(word, prefix) == wanted)
			buffer_printf(out, "%s ", word);
}

TEST(whole_stack_loses_and_reorders_nothing_whatever_its_anchors)
{
	static const char *const natives[] = { LOOP, LOOP, "rt:PyCall", "rt:sort", "lib:f", "g" };
	uint64_t seed = 5;

	world.runtimes.internals = true;
	for (int round = 0; round < 500; round++) {
		autovec struct buffer raw = { 0 }, before = { 0 }, after = { 0 };
		const char *result;

		if (round == 250)
			use_no_anchors();
		for (uint32_t i = 1 + next_random(&seed) % 8; i--;)
			buffer_printf(&raw, "%s ", natives[next_random(&seed) % COUNT_OF(natives)]);
		for (uint32_t i = next_random(&seed) % 8; i--;)
			buffer_printf(&raw, next_random(&seed) % 3 ? "py:f%u " : "|%u ",
				      next_random(&seed) % 12);
		result = interleaved(buffer_string(&raw), STOP_COMPLETE, false);
		for (int interpreted = 0; interpreted < 2; interpreted++) {
			pick(&before, raw.at, "py:", interpreted);
			pick(&after, result, "py:", interpreted);
		}
		assert_string_equal(buffer_string(&after), buffer_string(&before));
	}
}

RUN_TESTS(FRESH(native_stack_is_left_as_it_is), FRESH(each_run_goes_just_inside_its_anchor),
	  FRESH(runs_with_one_anchor_keep_their_order),
	  FRESH(anchor_that_was_not_found_puts_its_run_outermost),
	  FRESH(last_run_of_a_whole_stack_needs_no_end),
	  FRESH(plumbing_is_hidden_and_native_code_between_runs_is_not),
	  FRESH(work_of_the_interpreter_stays_at_the_leaf),
	  FRESH(interpreter_that_only_leads_from_run_to_run_is_hidden),
	  FRESH(entry_of_the_thread_stays_though_it_is_plumbing),
	  FRESH(inlined_plumbing_is_hidden_too), FRESH(shim_of_the_interpreter_is_hidden),
	  FRESH(callers_of_missing_frames_are_left_out),
	  FRESH(without_anchors_each_loop_runs_one_frame),
	  FRESH(without_anchors_a_whole_stack_is_paired_from_the_root),
	  FRESH(without_anchors_a_truncated_stack_is_paired_from_the_leaf),
	  FRESH(runs_of_two_interpreters_go_by_their_own_anchors),
	  FRESH(stack_ends_where_either_interpreter_breaks),
	  FRESH(interpreted_frame_has_its_line_and_file),
	  FRESH(function_that_never_came_or_makes_no_sense_is_still_a_frame),
	  FRESH(unknown_version_is_native_code_and_one_warning),
	  FRESH(recording_of_perf_hides_nothing_and_warns_of_nothing),
	  FRESH(wait_begins_at_the_scheduler), FRESH(only_the_tracing_of_a_wait_is_cut_off),
	  FRESH(whole_stack_loses_and_reorders_nothing_whatever_its_anchors))
