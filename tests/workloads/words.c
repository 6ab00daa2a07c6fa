/* words SECONDS: makes up texts and ranks their words, with a hash table that is too small. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "burn.h"

#define BUCKETS 512
#define TEXT_WORDS 40000

struct word {
	struct word *next;
	uint32_t hash, count;
	char text[];
};

struct index {
	struct word *buckets[BUCKETS];
	size_t count;
};

static void *checked(void *pointer)
{
	if (!pointer)
		abort();
	return pointer;
}

static FRAME void write_text(FILE *file)
{
	for (int i = 0; i < TEXT_WORDS; i++)
		fprintf(file, "w%lx ", random() % (1 + random() % 30000));
	rewind(file);
}

INLINE uint32_t hash_text(const char *text)
{
	uint32_t hash = 0;

	while (*text)
		hash = hash * 131 + (uint8_t)*text++;
	return hash;
}

static FRAME struct word *find_word(const struct index *index, const char *text, uint32_t hash)
{
	struct word *word = index->buckets[hash % BUCKETS];

	for (; word; word = word->next)
		if (word->hash == hash && !strcmp(word->text, text))
			break;
	return word;
}

INLINE struct word *add_word(struct index *index, const char *text, uint32_t hash)
{
	size_t size = strlen(text) + 1;
	struct word *word = checked(malloc(sizeof(*word) + size));

	*word = (struct word){ index->buckets[hash % BUCKETS], hash, 0 };
	memcpy(word->text, text, size);
	index->buckets[hash % BUCKETS] = word;
	index->count++;
	return word;
}

static FRAME void count_words(struct index *index, FILE *file)
{
	for (char text[32]; fscanf(file, "%31s", text) == 1;) {
		uint32_t hash = hash_text(text);
		struct word *word = find_word(index, text, hash);

		(word ? word : add_word(index, text, hash))->count++;
	}
}

static int compare_words(const void *left, const void *right)
{
	const struct word *a = *(struct word *const *)left, *b = *(struct word *const *)right;

	return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->text, b->text);
}

/* Frees the words. */
static FRAME void rank_words(const struct index *index, FILE *file)
{
	struct word **words = checked(calloc(index->count + 1, sizeof(*words)));
	size_t count = 0;

	for (int i = 0; i < BUCKETS; i++)
		for (struct word *word = index->buckets[i]; word; word = word->next)
			words[count++] = word;
	qsort(words, count, sizeof(*words), compare_words);
	for (size_t i = 0; i < count; i++) {
		if (i < 1000 && (fprintf(file, "%s\n", words[i]->text) < 0 || fflush(file)))
			abort();
		free(words[i]);
	}
	free(words);
}

FRAME int main(int argc, char **argv)
{
	while (cpu_seconds() < seconds_from(argc, argv, 1)) {
		FILE *file = checked(tmpfile());
		struct index index = { 0 };

		write_text(file);
		count_words(&index, file);
		rank_words(&index, file);
		fclose(file);
	}
	return 0;
}
