#include "host/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "abi/arch.h"
#include "host/priority.h"
#include "host/privileges.h"
#include "host/proc.h"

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

static bool is_among(int fd, const int *fds, size_t count)
{
	while (count--)
		if (fds[count] == fd)
			return true;
	return false;
}

bool become_helper(const char *name, const int *fds, size_t count)
{
	int null = open("/dev/null", O_RDWR);
	sigset_t blocked = signal_set((int[]){ SIGINT, SIGTERM, SIGHUP, SIGUSR1, 0 });

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (!is_among(fd, fds, count) && (null < 0 ? close(fd) : dup2(null, fd) < 0))
			return false;
	if (setsid() < 0)
		return false;
	priority_of_helper(0);
	return keep_only(fds, count) && !sigprocmask(SIG_SETMASK, &blocked, NULL) &&
	       !prctl(PR_SET_NAME, name);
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

/* What a fork has brought along counts against the limit too, as a sanitizer's shadow would. */
bool limit_heap(uint64_t bytes)
{
	return SANITIZED || lower_limit(RLIMIT_DATA, proc_data_bytes() + bytes);
}

static bool drop_capabilities(void)
{
	return capabilities_keep(0) && !prctl(PR_SET_DUMPABLE, 0) &&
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
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define MAX_CALLS 40

static struct sock_filter *allow(struct sock_filter *next, const int *calls, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		*next++ = (struct sock_filter)UNLESS(calls[i], 1);
		*next++ = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
	}
	return next;
}

/* The rest fail rather than kill: libdw tries to open files itself, and does without them. */
bool allow_only(const int *calls, size_t count)
{
	/* clang-format off */
	static const int always[] = {
		SYS_restart_syscall, SYS_exit_group,
#if SANITIZED
		/* For its runtime to end, and to write a report. libc opens with openat. */
		SYS_sigaltstack, SYS_rt_sigprocmask, SYS_getpid, SYS_gettid, SYS_mmap, SYS_write,
#ifdef SYS_open
		SYS_open,
#else
		SYS_openat,
#endif
#endif
	};
	struct sock_filter filter[5 + 2 * MAX_CALLS] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH_AUDIT, 1, 0),
		RETURN(SECCOMP_RET_KILL_PROCESS),
		LOAD(nr),
	}, *next;
	/* clang-format on */

	if (count + COUNT_OF(always) > MAX_CALLS)
		return false;
	next = allow(allow(filter + 4, calls, count), always, COUNT_OF(always));
	*next++ = (struct sock_filter)RETURN(SECCOMP_RET_ERRNO | EPERM);
	/* EINVAL: a kernel built without seccomp. The other restrictions still hold. */
	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       (!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		       &(struct sock_fprog){ next - filter, filter }) ||
		errno == EINVAL);
}

bool sandbox_enter(pid_t parent)
{
	/* clang-format off */
	static const int calls[] = {
		SYS_read, SYS_pread64, SYS_write, SYS_lseek, SYS_close, SYS_fcntl,
		SYS_fstat, SYS_newfstatat, SYS_sendmsg, SYS_recvmsg,
		SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise,
		SYS_futex, SYS_sysinfo, SYS_getrandom, SYS_clock_gettime,
	};
	/* clang-format on */

	/* A change of user clears the death signal, so that comes after. */
	return lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_FSIZE, MAX_SANDBOX_OUTPUT) &&
	       limit_heap(MAX_HEAP) && drop_privileges() && die_with(parent) &&
	       allow_only(calls, COUNT_OF(calls));
}
