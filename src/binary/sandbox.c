#include "binary/sandbox.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "binary/job.h"
#include "unwind/arch.h"

#define NOBODY 65534
#define MAX_HEAP (4096 * MIB)

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier): gcc lacks it */
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
	__has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED 1
#else
#define SANITIZED 0
#endif

bool keep_only(const int *fds, size_t count)
{
	for (unsigned int from = STDERR_FILENO + 1;;) {
		unsigned int next = UINT_MAX;

		for (size_t i = 0; i < count; i++)
			if (fds[i] >= (int)from)
				next = MIN(next, (unsigned int)fds[i]);
		if (next > from && syscall(SYS_close_range, from, next - 1, 0))
			return false;
		if (next == UINT_MAX)
			return true;
		from = next + 1;
	}
}

bool die_with(pid_t parent)
{
	return !prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent;
}

static bool lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return false;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
	return !setrlimit(resource, &limit);
}

/* A sanitizer's shadow memory would count against the limit. */
bool limit_heap(uint64_t bytes)
{
	return SANITIZED || lower_limit(RLIMIT_DATA, bytes);
}

static bool drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capset, &header, none) && !prctl(PR_SET_DUMPABLE, 0) &&
	       !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/*
 * Without CAP_SETUID, or in a namespace that has no such user, the user stays. With no capabilities
 * and no open(2), that is worth little.
 */
static bool drop_privileges(void)
{
	if ((setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY)) && errno != EPERM &&
	    errno != EINVAL)
		return false;
	if (setresuid(NOBODY, NOBODY, NOBODY) && errno != EPERM && errno != EINVAL)
		return false;
	return drop_capabilities();
}

static bool switch_user(uid_t user)
{
	const struct passwd *entry = getpwuid(user);
	gid_t group = entry ? entry->pw_gid : NOBODY;

	return !(entry ? initgroups(entry->pw_name, group) : setgroups(0, NULL)) &&
	       !setresgid(group, group, group) && !setresuid(user, user, user);
}

bool become_user(uint32_t user, pid_t parent)
{
	if (!geteuid() && !user)
		return die_with(parent);
	return (geteuid() || switch_user(user == NO_OWNER ? NOBODY : user)) &&
	       drop_capabilities() && die_with(parent);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW(call)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* The rest fail rather than kill: libdw tries to open files itself, and does without them. */
static bool filter_system_calls(void)
{
	/* clang-format off */
	static struct sock_filter filter[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH_AUDIT, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
		ALLOW(read), ALLOW(pread64), ALLOW(write), ALLOW(lseek), ALLOW(close), ALLOW(fcntl),
		ALLOW(fstat), ALLOW(newfstatat), ALLOW(sendmsg), ALLOW(recvmsg),
		ALLOW(brk), ALLOW(mmap), ALLOW(mremap), ALLOW(munmap), ALLOW(mprotect), ALLOW(madvise),
		ALLOW(futex), ALLOW(sysinfo), ALLOW(getrandom), ALLOW(clock_gettime),
		ALLOW(restart_syscall), ALLOW(exit_group),
#if SANITIZED
		/* For its runtime to end, and to write a report. libc opens with openat. */
		ALLOW(sigaltstack), ALLOW(rt_sigprocmask), ALLOW(getpid), ALLOW(gettid),
#ifdef SYS_open
		ALLOW(open),
#else
		ALLOW(openat),
#endif
#endif
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	/* clang-format on */
	const struct sock_fprog program = { COUNT_OF(filter), filter };

	/* EINVAL: a kernel built without seccomp. The other walls still stand. */
	return !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) || errno == EINVAL;
}

bool sandbox_enter(pid_t parent)
{
	/* A change of user clears the death signal, so that comes after. */
	return lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_FSIZE, MAX_JOB_OUTPUT) &&
	       limit_heap(MAX_HEAP) && drop_privileges() && die_with(parent) &&
	       filter_system_calls();
}
