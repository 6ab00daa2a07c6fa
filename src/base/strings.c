#include "base/strings.h"

bool strings_add(string_vec *strings, const char *text, size_t len)
{
	autofree char *copy = strndup(text, len);

	return copy && vec_push(strings, take(&copy));
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(string_vec *strings)
{
	size_t kept = 0;

	vec_sort(strings, compare);
	vec_each(text, strings)
		if (kept && !strcmp(*text, strings->at[kept - 1]))
			free((void *)*text);
		else
			strings->at[kept++] = *text;
	strings->len = kept;
}

bool strings_have(const string_vec *sorted, const char *text)
{
	return sorted->len && bsearch(&text, sorted->at, sorted->len, sizeof(text), compare);
}

void strings_free(string_vec *strings)
{
	vec_each(text, strings)
		free((void *)*text);
	vec_free(strings);
}
