/* The system calls that a parser is left with. */
#include "unit.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include "host/sandbox.h"

/* The arguments are valid for no call, so one that gets past the filter does nothing either. */
static bool is_refused(long call)
{
	pid_t parent = getpid(), child = fork();
	int status;

	if (!child) {
		if (!sandbox_enter(parent))
			_exit(2);
		_exit(syscall(call, INT32_MAX, 0, 0, 0, 0, 0) == -1 && errno == EPERM);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
	return WEXITSTATUS(status);
}

TEST(parser_may_use_what_it_has_open)
{
	assert_false(is_refused(SYS_read));
	assert_false(is_refused(SYS_write));
	assert_false(is_refused(SYS_sendmsg));
}

TEST(parser_reaches_no_other_file)
{
	assert_true(is_refused(SYS_openat));
	assert_true(is_refused(SYS_openat2));
	assert_true(is_refused(SYS_unlinkat));
	assert_true(is_refused(SYS_renameat2));
	assert_true(is_refused(SYS_ioctl));
	assert_true(is_refused(SYS_io_uring_setup));
}

TEST(parser_reaches_no_network_and_no_other_process)
{
	assert_true(is_refused(SYS_socket));
	assert_true(is_refused(SYS_connect));
	assert_true(is_refused(SYS_clone3));
	assert_true(is_refused(SYS_execveat));
	assert_true(is_refused(SYS_kill));
	assert_true(is_refused(SYS_ptrace));
}

RUN_TESTS(T(parser_may_use_what_it_has_open), T(parser_reaches_no_other_file),
	  T(parser_reaches_no_network_and_no_other_process))
