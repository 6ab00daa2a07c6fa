#include "base/blobs.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct blob {
	size_t len, marked;
	char bytes[];
};

const char *blobs_keep(struct blobs *blobs, const void *bytes, size_t len)
{
	struct blob **slot;
	uint64_t hash;

	if (!len)
		return "";
	blobs->by_hash.value_size = sizeof(void *);
	hash = XXH3_64bits_withSeed(bytes, len, (uintptr_t)blobs);
	for (; (slot = dict_put(&blobs->by_hash, &hash, sizeof(hash))) && *slot; hash++)
		if ((*slot)->len == len && !memcmp((*slot)->bytes, bytes, len))
			return (*slot)->bytes;
	if (slot)
		*slot = calloc(1, sizeof(**slot) + len + 1);
	if (!slot || !*slot) {
		blobs->failed = true;
		return "";
	}
	(*slot)->len = len;
	blobs->bytes += len;
	return memcpy((*slot)->bytes, bytes, len);
}

void blobs_mark(const void *kept, size_t len)
{
	if (len && kept)
		((struct blob *)((char *)kept - offsetof(struct blob, bytes)))->marked = true;
}

static bool survives(void *context, const void *key, void *value)
{
	struct blob *blob = *(struct blob **)value;
	struct blobs *blobs = context;

	(void)key;
	if (blob && blob->marked) {
		blob->marked = false;
		return true;
	}
	blobs->bytes -= blob ? blob->len : 0;
	free(blob);
	return false;
}

void blobs_sweep(struct blobs *blobs)
{
	dict_retain(&blobs->by_hash, survives, blobs);
	blobs->failed |= blobs->by_hash.failed;
}

void blobs_free(struct blobs *blobs)
{
	for (uint32_t id = 0; id < dict_count(&blobs->by_hash); id++)
		free_pointer(dict_value(&blobs->by_hash, id));
	dict_free(&blobs->by_hash);
	*blobs = (struct blobs){ 0 };
}
