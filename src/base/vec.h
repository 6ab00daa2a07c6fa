/* A growing array. All zeroes is an empty one; growth moves the elements. */
#pragma once

#include "base/sort.h"

#define VEC(type)                \
	struct {                 \
		type *at;        \
		size_t len, cap; \
	}

typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;
typedef VEC(const char *) string_vec;

must_check bool vec_grow(void *at, size_t *cap, size_t len, size_t more, size_t size);

/* Both are false when memory runs out. */
#define vec_reserve(vec, more)                \
	((vec)->cap - (vec)->len >= (more) || \
	 vec_grow(&(vec)->at, &(vec)->cap, (vec)->len, more, sizeof(*(vec)->at)))
#define vec_push(vec, ...) \
	(vec_reserve(vec, 1) && ((vec)->at[(vec)->len] = (__VA_ARGS__), ++(vec)->len))

#define vec_each(item, vec) \
	for (__auto_type item = (vec)->at; item && item < (vec)->at + (vec)->len; item++)
#define vec_last(vec) (&(vec)->at[(vec)->len - 1])
#define vec_sort(vec, compare) \
	((vec)->len > 1 ? qsort((vec)->at, (vec)->len, sizeof(*(vec)->at), compare) : (void)0)
#define vec_sort_by_key(vec) sort_by_key((vec)->at, (vec)->len, sizeof(*(vec)->at))
#define vec_count_up_to(vec, key) count_up_to((vec)->at, (vec)->len, sizeof(*(vec)->at), key)
#define vec_free(vec) (free((vec)->at), (vec)->at = NULL, (vec)->len = (vec)->cap = 0)

/* Frees a local vector at the end of its scope: the array is its first member. */
#define autovec scoped(free_pointer)

/* Whether one of the @sorted values is at least @low and at most @high. */
static inline bool any_between(const u64_vec *sorted, uint64_t low, uint64_t high)
{
	size_t count = vec_count_up_to(sorted, high);

	return count && sorted->at[count - 1] >= low;
}
