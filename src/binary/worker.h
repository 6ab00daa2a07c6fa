/*
 * The worker keeps foreign files away from the privileged process. It is a small process, forked
 * before any thread exists, that forks a broker for each job. The broker opens files, which can
 * hang, and forks the parser, which has no privileges and can crash.
 */
#pragma once

#include "base/error.h"
#include "binary/job.h"

struct worker {
	pid_t pid; /* 0 if it is not running */
	int socket;
	const struct naming_options *options;
	uint64_t last_submit, restarts;
	uint64_t cpu_ns; /* as last seen, with that of earlier workers */
	uint64_t earlier_cpu_ns;
};

struct error *worker_start(struct worker *worker, const struct naming_options *options);
/* Replaces a worker that has died, or has stopped taking jobs. Its jobs end unanswered. */
struct error *worker_revive(struct worker *worker);
/* The CPU time of every worker so far, and of the jobs that have ended. */
uint64_t worker_cpu_ns(struct worker *worker);
/* Starts a job. Its one reply arrives on @reply, which the caller then owns. */
struct error *worker_submit(struct worker *worker, const struct job_request *request,
			    const int fds[JOB_FD_REPLY], int *reply);
/* Ends the worker and every job. */
void worker_stop(struct worker *worker);
