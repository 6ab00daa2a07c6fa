/* The privileged half of a job: it opens files for the parser, and reads none of them. */
#pragma once

#include "binary/job.h"

/* Runs one job in a process of its own, which should then exit. It may first be a reader. */
void broker_run(const struct job_request *request, const int fds[JOB_REQUEST_FDS],
		const struct naming_options *options);
