#include "base/vec.h"

bool vec_grow(void *at, size_t *cap, size_t len, size_t more, size_t size)
{
	size_t need;
	void *array;

	if (__builtin_add_overflow(len, more, &need))
		return false;
	need = MAX(need, MAX(*cap * 2, 8));
	memcpy(&array, at, sizeof(array));
	array = reallocarray(array, need, size);
	if (!array)
		return false;
	memcpy(at, &array, sizeof(array));
	*cap = need;
	return true;
}
