#include "sampler/name_matcher.h"

#include <fnmatch.h>

#define MAX_NAME 15 /* bytes that the kernel keeps */

/* The length of what stands for one byte: an escape, a class, or the byte itself. */
static size_t token_length(const char *glob)
{
	const char *at = glob + 1;

	if (*glob == '\\' && *at)
		return 2;
	if (*glob != '[')
		return 1;
	at += *at == '!' || *at == '^';
	for (at += *at == ']'; *at && *at != ']'; at++) {
		const char *class_end = starts_with(at, "[:") ? strstr(at + 2, ":]") : NULL;

		if (class_end)
			at = class_end + 1;
		else if (*at == '\\' && at[1])
			at++;
	}
	return *at ? at + 1 - glob : 1;
}

/* Into the lowest bits of @one. */
static struct error *compile(const char *glob, struct name_matcher *one)
{
	unsigned int place = 0;

	*one = (struct name_matcher){ .starts = 1 };
	/* A name that is too long is matched by as much as the kernel has of it. */
	for (const char *at = glob; *at && (one->stars || place < MAX_NAME);) {
		size_t len = token_length(at);
		autofree char *token = strndup(at, len);

		if (!token)
			return error_nomem();
		at += len;
		if (*token == '*') {
			one->stars |= 1ULL << place;
			continue;
		}
		if (++place > MAX_NAME)
			return error_usage("--name %.80s can match nothing, as the kernel keeps "
					   "only %d bytes of a name; shorten it",
					   glob, MAX_NAME);
		for (int byte = 1; byte < 256; byte++)
			if (!fnmatch(token, (char[]){ (char)byte, '\0' }, 0))
				one->moves[byte] |= 1ULL << place;
	}
	one->ends = 1ULL << place;
	return NULL;
}

struct error *name_matchers_add(struct name_matcher matchers[MAX_NAME_MATCHERS], uint32_t *count,
				const char *glob)
{
	int used = *count ? 64 - __builtin_clzll(matchers[*count - 1].ends) : 64;
	struct name_matcher one, *all;

	TRY(compile(glob, &one));
	if (used == 64 || used > __builtin_clzll(one.ends)) {
		if (*count == MAX_NAME_MATCHERS)
			return error_usage("--name %.80s is one too many, as %d always fit; join "
					   "some in a glob",
					   glob, MAX_NAME_MATCHERS * 64 / (MAX_NAME + 1));
		matchers[(*count)++] = (struct name_matcher){ 0 };
		used = 0;
	}
	all = &matchers[*count - 1];
	all->starts |= one.starts << used;
	all->stars |= one.stars << used;
	all->ends |= one.ends << used;
	for (size_t byte = 0; byte < COUNT_OF(one.moves); byte++)
		all->moves[byte] |= one.moves[byte] << used;
	return NULL;
}
