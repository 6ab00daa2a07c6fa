#include "probe/trap_cost.h"

#include "abi/arch.h"
#include "host/probe.h"
#include "host/proc.h"
#include "probe/detacher.h"

#define ROUNDS 10
#define CALLS 50

/* A function with one instruction of each kind. */
__asm__(".pushsection .text\n.p2align 4\ntrap_emulated: " JUMP_INSTRUCTION " trap_stepped\n"
	"trap_stepped: " PLAIN_INSTRUCTION "\nret\n.popsection");
__attribute__((visibility("hidden"))) void trap_emulated(void), trap_stepped(void);

struct own_code {
	int fd;
	uint64_t bias;
};

static struct error *find_own_code(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	if ((uintptr_t)trap_emulated - mapping->start < mapping->end - mapping->start)
		*(struct own_code *)context = (struct own_code){ proc_open_code(pid, mapping),
								 mapping->start - mapping->offset };
	return NULL;
}

/* The fastest round is the one that nothing has interrupted. */
static uint64_t time_call(void)
{
	uint64_t least = UINT64_MAX;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t began = now_ns(), took;

		for (int i = 0; i < CALLS; i++)
			trap_emulated();
		took = now_ns() - began;
		least = MIN(least, took);
	}
	return least / CALLS;
}

struct trap_costs trap_costs_measure(int program, uint32_t pmu)
{
	const struct uprobe uprobes[] = { { (uintptr_t)trap_emulated, .entry = ENTRY_HIT },
					  { (uintptr_t)trap_emulated, .entry = ENTRY_RETURNED },
					  { (uintptr_t)trap_stepped, .entry = ENTRY_HIT } };
	uint64_t added[COUNT_OF(uprobes)], before = time_call();
	struct own_code code = { -1, 0 };
	struct detacher detacher = { 0 };
	fd_vec links = { 0 };
	size_t count = 0;

	error_free(proc_each_code(getpid(), find_own_code, &code));
	for (; count < COUNT_OF(uprobes); count++) {
		struct uprobe uprobe = uprobes[count];
		uint64_t after;

		uprobe.offset -= code.bias;
		/* We may have a seccomp filter ourselves. */
		if (uprobe.entry == ENTRY_RETURNED && return_probes_kill(getpid())) {
			added[count] = added[0];
			continue;
		}
		if (!attach_uprobes(&(struct uprobe_target){ code.fd, getpid(), pmu, 0 }, program,
				    &uprobe, 1, &links))
			break;
		after = time_call();
		added[count] = after - MIN(before, after);
		before = after;
	}
	close_fd(&code.fd);
	detach(&detacher, &links);
	detacher_finish(&detacher);
	return count < COUNT_OF(uprobes) ? (struct trap_costs){ 0 } :
					   (struct trap_costs){ added[0], added[2], added[1] };
}
