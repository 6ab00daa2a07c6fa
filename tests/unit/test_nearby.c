/* Reading a runtime's objects in blocks. */
#include "unit.h"

#include "runtime/deferred_step.h"
#include "unwind/nearby.h"

#define HEAP 0x10000ULL

static uint8_t heap[16 * 4096];
static int reads;

STEP bool walk_read(struct walk *walk, __u64 address, __u64 *value)
{
	return walk_read_memory(walk, value, sizeof(*value), address);
}

STEP bool walk_read_memory(struct walk *walk, void *to, __u64 size, __u64 address)
{
	(void)walk;
	reads++;
	if (address < HEAP || address - HEAP + size > sizeof(heap))
		return false;
	memcpy(to, heap + (address - HEAP), size);
	return true;
}

static void fill_heap(unsigned int salt)
{
	for (size_t i = 0; i < sizeof(heap); i++)
		heap[i] = hash_mix(salt, i);
	reads = 0;
}

static void expect_object(struct nearby *near, size_t size, size_t at)
{
	const void *seen = nearby_view(NULL, near, size, HEAP + at);

	assert_non_null(seen);
	assert_memory_equal(seen, heap + at, size);
	assert_ptr_equal(seen, nearby_last(near));
}

TEST(any_order_gives_the_bytes_of_the_present_walk)
{
	struct nearby near = { 0 };
	size_t at = 0;

	for (unsigned int walk = 0; walk < 50; walk++) {
		fill_heap(walk);
		nearby_forget(&near);
		for (int i = 0; i < 200; i++) {
			uint64_t luck = hash_mix(walk, i), size = 1 + luck % NEARBY_OBJECT;

			expect_object(&near, size, MIN(at, sizeof(heap) - size));
			at = (luck >> 61 ? at + (luck >> 8) % 1024 - 512 : luck >> 8) %
			     sizeof(heap);
		}
	}
}

TEST(neighbours_share_a_read_and_strangers_get_no_block)
{
	struct nearby near = { 0 };

	fill_heap(0);
	for (size_t at = sizeof(heap); at; at -= 64)
		expect_object(&near, 64, at - 64);
	assert_int_equal(reads, sizeof(heap) / NEARBY_BLOCK + NEARBY_TRUSTED);
	for (size_t page = 1; page < 5; page++)
		expect_object(&near, 64, page * 4096);
	assert_int_equal(near.size, 64);
}

TEST(object_past_the_last_page_costs_only_itself)
{
	struct nearby near = { .trust = NEARBY_TRUSTED + 1 };

	fill_heap(0);
	expect_object(&near, 8, sizeof(heap) - 8);
	assert_null(nearby_view(NULL, &near, 16, HEAP + sizeof(heap) - 8));
	expect_object(&near, 8, sizeof(heap) - 8);
}

RUN_TESTS(T(any_order_gives_the_bytes_of_the_present_walk),
	  T(neighbours_share_a_read_and_strangers_get_no_block),
	  T(object_past_the_last_page_costs_only_itself))
