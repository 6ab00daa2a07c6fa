/*
 * What is asked of the worker, and what it answers.
 *
 * JOB_LOAD reads a binary when it is first seen. Its output is
 *   u64 LOADED_* flags, string build id, string complaint, block unwind table, block digest
 * The digest (digest.h) is for JOB_NAME; only the worker reads it.
 *
 * JOB_NAME names offsets. Its input is
 *   block digest, block of ascending u64 file offsets
 * and its output is a string complaint and then, for each offset,
 *   u64 address, u64 address of the function, u64 count, and that many frames, innermost first:
 *   string name ("" if unknown), string linker's name, string source file, u64 line,
 *   u64 line of the function's declaration
 */
#pragma once

#include <limits.h>

#include "base/vec.h"

#define MAX_JOB_OUTPUT (512 * MIB)
#define VDSO_PATH "[vdso]"

enum job_kind {
	JOB_LOAD,
	JOB_NAME,
};

enum {
	LOADED_ELF = 1,
	LOADED_KEEP_BINARY = 2, /* JOB_NAME will want it */
	LOADED_KEEP_ROOT = 4,	/* or a debug file under the process's root */
};

/* Where a binary was seen. */
struct sighting {
	uint64_t id;	  /* 0 if the worker is to find it out */
	uint32_t pids[3]; /* processes under whose root @path may lie, or 0 */
	uint32_t in_root; /* where in @path the part below the process's own root begins */
	bool vouched;	  /* the descriptor that comes with it is the file, whatever the id */
	char path[PATH_MAX];
};

struct job_request {
	enum job_kind kind;
	bool symbols_only; /* open no file */
	uint32_t owner;	   /* of the binary, as JOB_LOAD reported it */
	uint64_t time_limit;
	struct sighting sighting;
};

/* The descriptors that go with a request and with a reply. Any may be absent. */
enum job_fd {
	JOB_FD_DATA,   /* the input, or the output */
	JOB_FD_BINARY, /* O_PATH, like the next */
	JOB_FD_ROOT,
	JOB_REPLY_FDS,
	JOB_FD_QUERY = JOB_REPLY_FDS, /* the program for query_file_id() */
	JOB_FD_REPLY,
	JOB_REQUEST_FDS,
};

enum job_status {
	JOB_DONE,
	JOB_NOT_FOUND, /* gone or changed; another sighting may do better */
	JOB_FAILED,
};

struct job_reply {
	enum job_status status;
	uint64_t id;
	uint32_t owner;
	char why[120];
};

/* What holds for every job of a run. */
struct naming_options {
	string_vec debug_dirs;
	bool debuginfod;
	bool no_inline;
};
