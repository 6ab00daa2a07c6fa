#include "host/privileges.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "host/proc.h"

typedef struct __user_cap_data_struct capability_sets[_LINUX_CAPABILITY_U32S_3];

static bool exchange(long call, capability_sets sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return !syscall(call, &header, sets);
}

bool capable(uint64_t set)
{
	capability_sets held = { 0 };

	return exchange(SYS_capget, held) &&
	       (((uint64_t)held[1].effective << 32 | held[0].effective) & set);
}

/* The ambient set follows the permitted and inheritable ones. */
bool capabilities_keep(uint64_t set)
{
	capability_sets held = { 0 };

	if (!exchange(SYS_capget, held))
		return false;
	for (size_t i = 0; i < COUNT_OF(held); i++, set >>= 32) {
		held[i].effective &= set;
		held[i].permitted &= set;
		held[i].inheritable &= set;
	}
	return exchange(SYS_capset, held);
}

/* The levels above 2 are Debian's, Ubuntu's and Android's own. */
int perf_needs_admin(void)
{
	int level = (int)proc_sysctl("/proc/sys/kernel/perf_event_paranoid");

	return level > 2 ? level : 0;
}

void memlock_raise(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	/* If too little is left, loading the BPF program says so. */
	if (setrlimit(RLIMIT_MEMLOCK, &limit) && !getrlimit(RLIMIT_MEMLOCK, &limit))
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
