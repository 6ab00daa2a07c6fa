#include "base/sort.h"

#define FEW 96
#define DIGIT_BITS 9
#define DIGITS (1U << DIGIT_BITS)

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void insertion_sort(uint64_t *records, size_t count, size_t words)
{
	for (uint64_t *next = records + words; next < records + count * words; next += words) {
		for (uint64_t *at = next; at > records && *(at - words) > *at; at -= words) {
			for (size_t i = 0; i < words; i++) {
				uint64_t word = at[i];

				at[i] = (at - words)[i];
				(at - words)[i] = word;
			}
		}
	}
}

/* Records are whole words, since their first member aligns them. */
static void distribute(const uint64_t *from, uint64_t *to, size_t count, size_t words,
		       unsigned int shift)
{
	size_t places[DIGITS] = { 0 }, total = 0;

	for (size_t i = 0; i < count; i++)
		places[from[i * words] >> shift & (DIGITS - 1)]++;
	for (size_t digit = 0; digit < DIGITS; digit++) {
		total += places[digit];
		places[digit] = total - places[digit];
	}
	for (; count--; from += words) {
		uint64_t *place = to + words * places[*from >> shift & (DIGITS - 1)]++;

		for (size_t i = 0; i < words; i++)
			place[i] = from[i];
	}
}

void sort_by_key(void *records, size_t count, size_t size)
{
	size_t words = size / sizeof(uint64_t);
	uint64_t *from = records, *to, varying = 0;
	autofree uint64_t *spare = NULL;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		sorted &= from[(i - 1) * words] <= from[i * words];
		varying |= from[0] ^ from[i * words];
	}
	if (sorted)
		return;
	if (count <= FEW) {
		insertion_sort(records, count, words);
		return;
	}
	to = spare = reallocarray(NULL, count, size);
	if (!spare) {
		qsort(records, count, size, compare_keys);
		return;
	}
	for (unsigned int shift = 0; shift < 64; shift += DIGIT_BITS) {
		uint64_t *filled = to;

		if (!(varying >> shift & (DIGITS - 1)))
			continue;
		distribute(from, to, count, words, shift);
		to = from;
		from = filled;
	}
	if (from != records)
		memcpy(records, from, count * size);
}
