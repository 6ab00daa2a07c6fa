/* The places for probes, against what nm, objdump and readelf say of the same files. */
#include <asm/ptrace.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "binary/image.h"
#include "binary/parser.h"
#include "probe/argument.h"
#include "probe/binary.h"
#include "probe/kernel.h"
#include "probe/points_job.h"
#include "unit.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#define ARM64_OBJDUMP "aarch64-linux-gnu-objdump"
#define GO_BUILD "CGO_ENABLED=0 go build -buildvcs=false"

static char folder[32];
static const struct naming_options options;
static char path[PATH_MAX];
static struct image image;
static struct points points;

/* The command finds the folder in $D, and the chosen file in $F. */
static FILE *run(const char *command)
{
	FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */

	assert_non_null(output);
	return output;
}

static void build(const char *command)
{
	assert_int_equal(pclose(run(command)), 0);
}

static int set_up(void **state)
{
	(void)state;
	snprintf(folder, sizeof(folder), "/tmp/points-XXXXXX");
	return !mkdtemp(folder) || setenv("D", folder, true);
}

static int tear_down(void **state)
{
	(void)state;
	points_free(&points);
	image_close(&image);
	build("rm -r $D");
	return 0;
}

static void choose(const char *file)
{
	snprintf(path, sizeof(path), "%s/%s", *file == '/' ? "" : folder, file);
	assert_int_equal(setenv("F", path, true), 0);
	image_close(&image);
	assert_true(image_open(&image, open(path, O_RDONLY)));
}

static void choose_places(void)
{
	build("echo 'OLD {}; NEW {};' > $D/versions && gcc -shared -nostdlib -o $D/places "
	      "-Wl,--version-script=$D/versions tests/workloads/places.S");
	choose("places");
}

static int open_chosen(__attribute__((unused)) const struct parser *parser,
		       const struct file_request *request)
{
	return request->place == PLACE_BINARY ? open(path, O_RDONLY) : -1;
}

static struct error *ask(const struct point_query *query)
{
	const struct parser parser = { &options, path, false, open_chosen, -1 };
	autovec struct buffer question = { 0 }, answer = { 0 };
	uint16_t machine;

	points_free(&points);
	points = (struct points){ 0 };
	points_ask(query, &question);
	assert_true(parser_points(&parser, buffer_cursor(&question), &answer));
	return points_read(buffer_cursor(&answer), path, query, &points, &machine);
}

static size_t find(const char *pattern)
{
	assert_ok(ask(&(struct point_query){ false, &pattern, 1, .returns = true }));
	return points.all.len;
}

/* The offset of a symbol as nm has it, or 0. */
static uint64_t offset_of(const char *symbol)
{
	FILE *lines = run("nm $F");
	uint64_t address = 0;
	char line[1024];

	while (fgets(line, sizeof(line), lines))
		if (strtok(line, "\n") && !strcmp(strrchr(line, ' ') + 1, symbol))
			address = strtoull(line, NULL, 16);
	assert_int_equal(pclose(lines), 0);
	return address ? image_offset(&image, address) : 0;
}

static void assert_finds(const char *pattern, const char *symbol)
{
	assert_int_equal(find(pattern), 1);
	assert_int_equal(points.all.at->offset, offset_of(symbol));
}

static void assert_error(struct error *error, const char *part)
{
	assert_non_null(error);
	assert_non_null(strstr(error->message, part));
	error_free(error);
}

TEST(returns_are_those_that_a_call_can_take)
{
	static const struct {
		const char *name;
		bool all;
	} cases[] = {
		{ "twice", true },	 { "tail", true },	{ "split", true },
		{ "falls", true },	 { "dies", true },	{ "chooses", true },
		{ "framed", true },	 { "leaves", false },	{ "imports", false },
		{ "holds_data", false }, { "overlaps", false }, { "retpoline", false },
	};

	choose_places();
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		const u64_vec *returns;
		char label[32];

		assert_finds(cases[i].name, cases[i].name);
		assert_int_equal(points.all.at->all_returns, cases[i].all);
		returns = &points.all.at->returns;
		for (size_t n = 0; n <= returns->len; n++) {
			snprintf(label, sizeof(label), "%s_%zu", cases[i].name, n + 1);
			assert_int_equal(n < returns->len ? returns->at[n] : 0, offset_of(label));
		}
	}
}

/* Each that is reported is a return, and a function that has them all has those of its listing. */
static void check_returns(const char *file, const char *objdump, size_t least)
{
	autovec u64_vec listed = { 0 }, starts = { 0 };
	char command[128], line[4096];
	size_t whole = 0;
	FILE *lines;

	choose(file);
	snprintf(command, sizeof(command), "%s -d --no-show-raw-insn $F", objdump);
	lines = run(command);
	while (fgets(line, sizeof(line), lines)) {
		char *text;
		uint64_t offset = image_offset(&image, strtoull(line, &text, 16));

		if (starts_with(text, ":\t"))
			assert_true(vec_push(&starts, offset));
		if (starts_with(text, ":\tret") || starts_with(text, ":\trepz ret"))
			assert_true(vec_push(&listed, offset));
	}
	assert_int_equal(pclose(lines), 0);
	if (!starts.at || !listed.at)
		abort();
	find("*");
	vec_each(point, &points.all) {
		const u64_vec *returns = &point->returns;

		assert_true(any_between(&starts, point->offset, point->offset));
		vec_each(offset, returns)
			assert_true(any_between(&listed, *offset, *offset));
		whole += point->all_returns;
	}
	assert_in_range(whole, least, SIZE_MAX);
	lines = run("nm -S --defined-only $F 2>&1; nm -DS --defined-only $F 2>&1; true");
	while (fgets(line, sizeof(line), lines)) {
		char *text;
		uint64_t start = image_offset(&image, strtoull(line, &text, 16));
		uint64_t end = start + strtoull(text, &text, 16);

		vec_each(point, &points.all) {
			if (!starts_with(text, " T ") || !point->all_returns ||
			    point->offset < start || point->offset >= end)
				continue;
			for (size_t i = vec_count_up_to(&listed, point->offset - 1);
			     i < listed.len && listed.at[i] < end; i++)
				assert_true(
					any_between(&point->returns, listed.at[i], listed.at[i]));
		}
	}
	assert_int_equal(pclose(lines), 0);
}

TEST(a_probe_moves_only_past_what_changes_nothing_for_it)
{
	static const struct {
		const char *name;
		uint16_t intact;
	} cases[] = {
		{ "twice", 6 },	   { "tail", 6 },    { "framed", 6 }, { "guarded", 6 },
		{ "shuffles", 1 }, { "loops", 0 },   { "stores", 0 }, { "grows", 0 },
		{ "keeps", 0 },	   { "chooses", 0 }, { "old", 0 },
	};

	choose_places();
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		const struct lead *lead;
		char label[32];

		assert_finds(cases[i].name, cases[i].name);
		lead = &points.all.at->lead;
		snprintf(label, sizeof(label), "%s_0", cases[i].name);
		assert_int_equal(lead->emulated ? points.all.at->offset + lead->size : 0,
				 offset_of(label));
		assert_int_equal(lead->intact, cases[i].intact);
	}
}

TEST(returns_agree_with_objdump)
{
	check_returns(LIBRARIES "libc.so.6", "objdump", 1800);
	check_returns(LIBRARIES "libstdc++.so.6", "objdump", 2000);
	check_returns("/usr/aarch64-linux-gnu/lib/libc.so.6", ARM64_OBJDUMP, 1800);
}

TEST(cpp_names_have_several_spellings)
{
	build("g++ -O2 -o $D/names tests/workloads/names.cpp");
	choose("names");
	assert_int_equal(find("shop::total"), 2);
	assert_false(points.go);
	assert_finds("shop::total(int)", "_ZN4shop5totalEi");
	assert_string_equal(points.all.at->name, "shop::total");
	assert_finds("shop::total(char const *,int)", "_ZN4shop5totalEPKci");
	assert_finds("_ZN4shop5totalEPKci", "_ZN4shop5totalEPKci");
	assert_finds("_ZN4shop5totalEP*", "_ZN4shop5totalEPKci");
	assert_int_equal(find("shop::half"), 2);
	assert_finds("shop::half<long>", "_ZN4shop4halfIlEET_S1_");
	assert_finds("shop::half<int>(int)", "_ZN4shop4halfIiEET_S1_");
	assert_finds("shop::Price::operator*", "_ZNK4shop5PricemlEi");
	assert_int_equal(find("shop::Price::*"), 2);
	assert_finds("shop::tax", "_ZN4shop3taxEi.isra.0");
	assert_finds("shop::tax.part.0", "_ZN4shop3taxEi.part.0");
	assert_int_not_equal(offset_of("_ZN4shop5totalEi.cold"), 0);
	assert_int_equal(find("*cold*"), 0);
	assert_int_equal(find("shop::totla"), 0);
	assert_string_equal(*points.nearest.at, "shop::total");
}

TEST(versions_are_chosen_by_name)
{
	choose_places();
	assert_int_equal(find("versioned"), 2);
	assert_finds("versioned@OLD", "old");
	assert_finds("versioned@NEW", "new");
	assert_finds("versioned@@NEW", "new");
}

TEST(an_ifunc_is_its_implementations_or_an_error)
{
	choose_places();
	assert_int_equal(find("chosen"), 2);
	assert_int_equal(points.all.at[0].offset, offset_of("twice"));
	assert_int_equal(points.all.at[1].offset, offset_of("tail"));
	assert_error(ask(&(struct point_query){ false, &(const char *){ "sought" }, 1, .most = 1 }),
		     "IFUNC");
	find("*");
	vec_each(point, &points.all)
		assert_int_not_equal(point->offset, offset_of("resolver"));
}

/* The dynamic linker has run the resolver for this process. */
TEST(the_implementation_in_use_is_among_the_points)
{
	void *libc = dlopen("libc.so.6", RTLD_NOW);
	bool found = false;
	Dl_info home;
	char *used = dlsym(libc, "strlen");

	assert_true(dladdr(used, &home));
	choose(home.dli_fname);
	find("strlen");
	vec_each(point, &points.all)
		found |= point->offset == image_offset(&image, used - (char *)home.dli_fbase);
	assert_true(found);
	choose("/usr/aarch64-linux-gnu/lib/libc.so.6");
	assert_in_range(find("strlen"), 2, 8);
	dlclose(libc);
}

TEST(aliases_are_one_point_and_exact_patterns_are_for_symbols)
{
	const char *const names[] = { "mall?c", "__libc_malloc", "malloc", "free", "mallco" };

	choose(LIBRARIES "libc.so.6");
	assert_ok(ask(&(struct point_query){ false, names, COUNT_OF(names), .exact = true }));
	assert_int_equal(points.all.len, 2);
	vec_each(point, &points.all)
		assert_int_equal(point->patterns, !strcmp(point->name, "malloc") ? 1 | 2 | 4 : 8);
	assert_ok(ask(&(struct point_query){ false, names + 4, 1, .exact = true }));
	assert_int_equal(points.all.len + points.nearest.len, 0);
	assert_ok(ask(&(struct point_query){ false, names + 2, 2, .most = 1 }));
	assert_int_equal(points.all.len, 1);
	assert_int_equal(points.matches, 2);
}

/* The stack check ends with the last branch to where morestack is called. */
static void check_go(const char *architecture, const char *objdump, const char *branch)
{
	char command[512], line[256] = "";
	uint64_t offset;
	FILE *lines;

	snprintf(command, sizeof(command),
		 "cd tests/workloads/gopher && export GOARCH=%s && " GO_BUILD
		 " -o $D/go && " GO_BUILD " -ldflags=-s -o $D/stripped",
		 architecture);
	build(command);
	check_returns("go", objdump, 1000);
	snprintf(command, sizeof(command),
		 "%s --disassemble=runtime.mallocgc $F | grep -m1 -A1 %s | tail -1", objdump,
		 branch);
	lines = run(command);
	assert_non_null(fgets(line, sizeof(line), lines));
	assert_int_equal(pclose(lines), 0);
	offset = image_offset(&image, strtoull(line, NULL, 16));
	assert_in_range(offset, offset_of("runtime.mallocgc") + 1,
			offset_of("runtime.mallocgc") + 32);
	choose("stripped");
	assert_int_equal(find("runtime.mallocgc"), 1);
	assert_int_equal(points.all.at->offset, offset);
	assert_true(points.go && points.all.at->all_returns && points.all.at->returns.len);
	assert_int_equal(find("runtime.(*mheap).alloc"), 1);
	/* Assembly calls it through a wrapper of the same name. */
	assert_int_equal(find("runtime.newproc"), 1);
}

TEST(a_call_in_stripped_go_counts_once)
{
	check_go("amd64", "objdump", "jbe");
	check_go("arm64", ARM64_OBJDUMP, "b.ls");
}

TEST(usdt_notes_give_place_semaphore_and_argument)
{
	struct point_query query = { true, &(const char *){ "shop:*" }, 1, .argument = 2 };
	const struct point *sale;

	choose_places();
	assert_ok(ask(&query));
	assert_int_equal(points.all.len, 2);
	sale = points.all.at;
	assert_string_equal(sale->name, "shop:sale");
	assert_int_equal(sale->offset, offset_of("sale"));
	assert_int_equal(sale->semaphore, offset_of("sale_semaphore"));
	assert_int_equal(sale->argument.place, ARGUMENT_MEMORY);
	assert_int_equal(sale->argument.value, -8);
	assert_int_equal(sale[1].offset, offset_of("refund"));
	assert_int_equal(sale[1].semaphore, 0);
	assert_int_equal(sale[1].argument.place, ARGUMENT_UNKNOWN);
}

#define X86(reg) offsetof(struct pt_regs, reg)

TEST(arguments_are_parsed_or_unknown)
{
	static const struct {
		uint16_t machine;
		const char *text;
		struct point_argument is;
	} cases[] = {
		{ EM_X86_64, "8@%rdi -4@%eax", { ARGUMENT_REGISTER, X86(rax), 0, 4, true } },
		{ EM_X86_64, "8@%rdi 1@%sil 8@%r8", { ARGUMENT_REGISTER, X86(rsi), 0, 1, false } },
		{ EM_X86_64, "8@%rdi 1@%dl", { ARGUMENT_REGISTER, X86(rdx), 0, 1, false } },
		{ EM_X86_64, "8@%rdi 2@%r13w", { ARGUMENT_REGISTER, X86(r13), 0, 2, false } },
		{ EM_X86_64, "8@%rdi 8@24(%rsp)", { ARGUMENT_MEMORY, X86(rsp), 24, 8, false } },
		{ EM_X86_64, "8@%rdi 8@(%r9)", { ARGUMENT_MEMORY, X86(r9), 0, 8, false } },
		{ EM_X86_64, "8@%rdi -4@$-7", { ARGUMENT_CONSTANT, 0, -7, 4, true } },
		{ EM_X86_64, "8@%rdi 1@%ah", { 0 } },
		{ EM_X86_64, "8@%rdi 8@(%rax,%rdx,8)", { 0 } },
		{ EM_X86_64, "8@%rdi 8@count(%rip)", { 0 } },
		{ EM_X86_64, "8@%rdi 8f@%rax", { 0 } },
		{ EM_X86_64, "8@%rdi", { 0 } },
		{ EM_AARCH64, "8@[sp, 8] -4@x19", { ARGUMENT_REGISTER, 19 * 8, 0, 4, true } },
		{ EM_AARCH64, "8@x0 8@[sp, 16]", { ARGUMENT_MEMORY, 31 * 8, 16, 8, false } },
		{ EM_AARCH64, "8@x0 4@[x1]", { ARGUMENT_MEMORY, 8, 0, 4, false } },
		{ EM_AARCH64, "8@x0 -4@5", { ARGUMENT_CONSTANT, 0, 5, 4, true } },
		{ EM_AARCH64, "8@x0 8@[x1, x2]", { 0 } },
		{ EM_AARCH64, "8@x0 8@x99", { 0 } },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct point_argument is = argument_parse(cases[i].text, 2, cases[i].machine);

		assert_int_equal(is.place, cases[i].is.place);
		assert_int_equal(is.reg, cases[i].is.reg);
		assert_int_equal(is.value, cases[i].is.value);
		assert_int_equal(is.size, cases[i].is.size);
		assert_int_equal(is.is_signed, cases[i].is.is_signed);
	}
}

static void assert_splits(const char *spec, bool usdt, const char *binary, const char *pattern)
{
	autofree char *first = NULL, *second = NULL;
	struct error *error = probe_split(spec, usdt, &first, &second);

	if (!binary) {
		assert_error(error, "is incomplete");
		return;
	}
	assert_ok(error);
	assert_string_equal(first, binary);
	assert_string_equal(second, pattern);
}

TEST(a_spec_splits_after_its_binary)
{
	assert_splits("./app:shop::total", false, "./app", "shop::total");
	assert_splits("app:net/http.(*conn).serve", false, "app", "net/http.(*conn).serve");
	assert_splits("python3:python:gc__start", true, "python3", "python:gc__start");
	assert_splits("python3:gc__start", true, "python3", "*:gc__start");
	assert_splits("shop::total", false, NULL, NULL);
	assert_splits("libc:", false, NULL, NULL);
	assert_splits("malloc", false, NULL, NULL);
}

TEST(system_calls_have_names_and_numbers)
{
	assert_string_equal(syscall_name(SYS_fsync), "fsync");
	assert_int_equal(syscall_number("read"), SYS_read);
	assert_int_equal(syscall_number("newfstat"), SYS_fstat);
	assert_int_equal(syscall_number("newfstatat"), SYS_newfstatat);
	assert_int_equal(syscall_number("fsink"), -1);
	assert_null(syscall_name(UINT32_MAX));
}

/* kallsyms has the names for anyone. */
TEST(kernel_functions_are_found_by_glob)
{
	scoped(strings_free) string_vec found = { 0 };

	assert_ok(kernel_functions_find("vfs_read*", &found));
	assert_true(strings_have(&found, "vfs_read") && strings_have(&found, "vfs_readlink"));
	assert_error(kernel_functions_find("vfs_raed", &found), "did you mean vfs_read");
	assert_error(kernel_functions_find("*.cold", &found), "no kernel function");
}

TEST(a_tracepoint_has_its_integer_fields)
{
	scoped(tracepoints_free) tracepoint_vec found = { 0 };

	if (geteuid()) {
		assert_error(tracepoints_find("syscalls:*", NULL, &found), "run as root");
		return;
	}
	assert_ok(tracepoints_find("syscalls:sys_enter_write", "count", &found));
	assert_ok(tracepoints_find("syscalls:sys_exit_f*sync", "ret", &found));
	assert_int_equal(found.len, 3);
	/* The common fields and the call's number take 16 bytes, and each argument 8. */
	assert_int_equal(found.at[0].field.offset, 16 + 2 * 8);
	assert_int_equal(found.at[0].field.size, 8);
	assert_false(found.at[0].field.is_signed);
	assert_string_equal(found.at[2].name, "syscalls:sys_exit_fsync");
	assert_true(found.at[2].field.is_signed && found.at[2].id != found.at[1].id);
	assert_error(tracepoints_find("syscalls:sys_enter_write", "size", &found),
		     "it has fd, count");
	assert_error(tracepoints_find("sched:sched_switch", "prev_comm", &found),
		     "it has prev_pid");
	assert_error(tracepoints_find("sched:sched_swich", NULL, &found),
		     "did you mean sched:sched_switch");
}

RUN_TESTS(FRESH(returns_are_those_that_a_call_can_take),
	  FRESH(a_probe_moves_only_past_what_changes_nothing_for_it),
	  FRESH(returns_agree_with_objdump), FRESH(cpp_names_have_several_spellings),
	  FRESH(versions_are_chosen_by_name), FRESH(an_ifunc_is_its_implementations_or_an_error),
	  FRESH(the_implementation_in_use_is_among_the_points),
	  FRESH(aliases_are_one_point_and_exact_patterns_are_for_symbols),
	  FRESH(a_call_in_stripped_go_counts_once),
	  FRESH(usdt_notes_give_place_semaphore_and_argument), T(arguments_are_parsed_or_unknown),
	  T(a_spec_splits_after_its_binary), T(system_calls_have_names_and_numbers),
	  T(kernel_functions_are_found_by_glob), T(a_tracepoint_has_its_integer_fields))
