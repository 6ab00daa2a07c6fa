#include "base/vec.h"

#define LEAST_BYTES 64 /* so that a short text takes one allocation */

bool vec_grow(void *at, size_t *cap, size_t len, size_t more, size_t size)
{
	size_t need;
	void *array;

	if (__builtin_add_overflow(len, more, &need))
		return false;
	need = MAX(need, MAX(*cap * 2, MAX(LEAST_BYTES / size, 8)));
	memcpy(&array, at, sizeof(array));
	array = reallocarray(array, need, size);
	if (!array)
		return false;
	memcpy(at, &array, sizeof(array));
	*cap = need;
	return true;
}
