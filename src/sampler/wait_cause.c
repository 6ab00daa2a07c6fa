#include "sampler/wait_cause.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Older headers lack them. They are the same on all architectures. */
enum {
	CALL_CLONE3 = 435,
	CALL_EPOLL_PWAIT2 = 441,
	CALL_FUTEX_WAITV = 449,
	CALL_FUTEX_WAIT = 455,
};

static enum thread_state state_of_call(const struct wait_cause *cause)
{
	__u32 first = cause->arguments[0], second = cause->arguments[1];

	switch (cause->call) {
#ifdef SYS_pause /* arm64 has only their successors */
	case SYS_pause:
		return STATE_SLEEP;
	case SYS_select:
		return first ? STATE_POLL : STATE_SLEEP;
	case SYS_poll:
		return second ? STATE_POLL : STATE_SLEEP;
	case SYS_epoll_wait:
		return STATE_POLL;
	case SYS_vfork:
		return STATE_CHILD;
#endif
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return STATE_SLEEP;
	case SYS_pselect6:
		return first ? STATE_POLL : STATE_SLEEP;
	case SYS_ppoll:
		return second ? STATE_POLL : STATE_SLEEP;
	case SYS_epoll_pwait:
	case CALL_EPOLL_PWAIT2:
	case SYS_io_uring_enter:
		return STATE_POLL;
	case SYS_futex:
	case CALL_FUTEX_WAITV:
	case CALL_FUTEX_WAIT:
	case SYS_flock:
	case SYS_semop:
	case SYS_semtimedop:
		return STATE_LOCK;
	case SYS_fcntl:
		return second == F_SETLKW || second == F_OFD_SETLKW ? STATE_LOCK : STATE_OTHER;
	case SYS_fsync:
	case SYS_fdatasync:
	case SYS_sync:
	case SYS_syncfs:
	case SYS_sync_file_range:
	case SYS_msync:
	case SYS_io_getevents:
		return STATE_DISK;
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
		return STATE_NETWORK;
	case SYS_read:
	case SYS_readv:
	case SYS_write:
	case SYS_writev:
	case SYS_sendfile:
		return S_ISSOCK(cause->file_mode) ? STATE_NETWORK : STATE_OTHER;
	case SYS_wait4:
	case SYS_waitid:
		return STATE_CHILD;
	case SYS_clone:
		return first & CLONE_VFORK ? STATE_CHILD : STATE_OTHER;
	case CALL_CLONE3: /* which sleeps for long only as a vfork */
		return STATE_CHILD;
	default:
		return STATE_OTHER;
	}
}

enum thread_state state_of_wait(const struct waiter *waiter, const struct wait_cause *cause)
{
	bool forks = state_of_call(cause) == STATE_CHILD && cause->call != SYS_wait4 &&
		     cause->call != SYS_waitid;

	/* The parent of a vfork counts as frozen to its cgroup. */
	if (waiter->stopped || (cause->frozen && !forks))
		return STATE_STOPPED;
	/* io_uring calls it waiting for I/O whatever the requests are. */
	return cause->for_io && cause->call != SYS_io_uring_enter ? STATE_DISK :
								    state_of_call(cause);
}
