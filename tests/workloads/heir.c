/* heir PID SECONDS: starts a child with this PID, which must be free, and has it burn. */
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

int main(int argc, char **argv)
{
	pid_t pid = (pid_t)seconds_from(argc, argv, 1);
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = (uintptr_t)&pid,
				   .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &args, sizeof(args));
	int status;

	if (child < 0) {
		perror("clone3");
		return 1;
	}
	if (child)
		return waitpid(pid, &status, 0) != pid || status;
	BURN(seconds_from(argc, argv, 2));
	return 0;
}
