/* The default of --max-memory. */
#include <limits.h>
#include <sys/stat.h>

#include "agent/memory.h"
#include "unit.h"

#define NONE UINT64_MAX
#define GIBS(count) (1024 * MIB * (count))

TEST(default_follows_the_host)
{
	const struct {
		struct host_memory host;
		uint64_t bytes;
	} cases[] = {
		{ { 2, GIBS(1), NONE }, 512 * MIB },
		{ { 32, GIBS(128), NONE }, 512 * MIB },
		{ { 256, GIBS(512), NONE }, GIBS(4) },
		{ { 256, GIBS(16), NONE }, GIBS(2) },
		{ { 256, GIBS(512), GIBS(2) }, GIBS(1) },
		{ { 2, GIBS(8), 40 * MIB }, LEAST_MEMORY },
	};
	struct host_memory here = memory_of_host();

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_int_equal(memory_default(cases[i].host), cases[i].bytes);
	assert_true(here.cpus && here.ram > LEAST_MEMORY && here.limit);
}

static void make_cgroup(const char *path, const char *limit)
{
	FILE *file;

	assert_false(mkdir(path, 0700) || chdir(path));
	assert_non_null(file = fopen("memory.max", "we"));
	assert_false(fputs(limit, file) < 0 || fclose(file));
}

static void remove_cgroup(const char *path)
{
	assert_false(unlink("memory.max") || chdir("..") || rmdir(path));
}

TEST(limit_is_the_lowest_on_the_way_to_the_root)
{
	char mount[] = "/tmp/stacktally-test-XXXXXX";

	assert_false(!mkdtemp(mount) || chdir(mount));
	make_cgroup("a", "max\n");
	make_cgroup("b", "1000\n");
	make_cgroup("c", "2000\n");
	assert_int_equal(memory_limit_of(mount, "/a/b/c"), 1000);
	assert_int_equal(memory_limit_of(mount, "/a"), NONE);
	assert_int_equal(memory_limit_of(".", "/"), 2000); /* as in a container */
	remove_cgroup("c");
	remove_cgroup("b");
	remove_cgroup("a");
	assert_false(chdir("/") || rmdir(mount));
}

RUN_TESTS(T(default_follows_the_host), T(limit_is_the_lowest_on_the_way_to_the_root))
