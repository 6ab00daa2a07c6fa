/* The library's walk through a profile. */
#include "unit.h"

#include <stdio.h>

#include "base/io.h"
#include "stacktally.h"

struct visitor {
	struct buffer seen;
	int visits_left;
};

static int visit(const struct stacktally_sample *sample, void *context)
{
	struct visitor *visitor = context;

	assert_null(stacktally_sample_label(sample, "pod"));
	assert_null(stacktally_sample_frame(sample, 1));
	buffer_text(&visitor->seen, stacktally_frame_function(stacktally_sample_frame(sample, 0)));
	return --visitor->visits_left ? 0 : -1;
}

TEST(walk_ends_when_its_visitor_says_so)
{
	static const char text[] = "p;a 1\np;b 1\np;c 1\n";
	autoclose int fd = memory_file(text, strlen(text));
	struct stacktally_profile *profile;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	assert_null(stacktally_read(path, NULL, &profile));
	for (int visits = 1; visits <= 4; visits++) {
		struct visitor visitor = { .visits_left = visits };

		assert_null(stacktally_walk(profile, visit, &visitor));
		assert_int_equal(visitor.seen.len, MIN(visits, 3));
		assert_true(starts_with("abc", buffer_string(&visitor.seen)));
		vec_free(&visitor.seen);
	}
	stacktally_profile_free(profile);
}

RUN_TESTS(T(walk_ends_when_its_visitor_says_so))
