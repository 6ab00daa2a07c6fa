/*
 * What is asked of the worker, and what it answers.
 *
 * JOB_LOAD reads a binary when it is first seen. Its output is
 *   u64 LOADED_* flags, string build id, string complaint, block unwind table, block symfile,
 *   block with a struct runtime_info, or empty
 * The symfile (symfile.h) is for JOB_NAME; only the worker reads it.
 *
 * JOB_NAME names offsets. Its input is
 *   block of ascending u64 file offsets, block symfile
 * and its output is a string complaint and then, for each offset,
 *   u64 address, u64 address of the function, u64 count, and that many frames, innermost first:
 *   string name ("" if unknown), string linker's name, string source file, u64 line,
 *   u64 line of the function's declaration
 * With names_only, a count of 0 repeats the frames of the offset before.
 *
 * JOB_INDEX names all of a binary's code, into a file without a name in the options' index_dir. Its
 * input is
 *   u64 stamp of the last index or 0, block symfile
 * Its output is empty if the debug files still have that stamp or the binary has gone, and else
 *   u64 stamp, block symfile, and index.h's pieces, of which a binary that is too large has none
 *
 * JOB_CODE opens the mapped file's path, under the root of its first PID if it has one. Its input
 * is string build id, u64 reach, block of ascending u64 addresses to name, block of those of them
 *   whose functions to disassemble
 * and its output is u64 CODE_* flags and, if the build id is the same,
 *   u64 mtime, u64 ctime, block of functions, and JOB_NAME's output for every address, given or
 * new. A function is u64 start, u64 size and a block of instructions: u64 address, u64 size, u64
 * address that it jumps to within the function or 0, string text. Of a function longer than 8 times
 * reach, only those within reach of a given address are there.
 *
 * JOB_SOURCE reads text files with the rights of the request's owner, under JOB_FD_ROOT. Its input
 * is block of strings, the folders to search, and for each file: u64 SOURCE_* flags, u64 time,
 * string path and its output for each is u64 enum source_status, string where it was found, block
 * contents.
 *
 * JOB_POINTS finds the places for probes in JOB_FD_BINARY. Its input is
 *   u64 ASK_* flags, u64 most points, and a string for each pattern
 * and its output is
 *   u64 POINTS_* flags, u64 ELF machine if that is a known one, u64 count of matches,
 *   string name of an IFUNC whose code is not known, block of strings with the nearest names
 * and then for each point, with the file's offsets,
 *   string name, u64 bit for each pattern, u64 offset, u64 offset of the semaphore or 0,
 *   string USDT arguments, u64 whether it has no other returns, block of u64 offsets of returns,
 *   struct lead
 */
#pragma once

#include <limits.h>

#include "base/vec.h"
#include "host/sandbox.h"

#define MAX_SOURCE_FILE (16 * MIB)
#define MAX_MORE_TIME (25 * SECOND)
#define MAX_PATTERNS 32
#define VDSO_PATH "[vdso]"

enum job_kind {
	JOB_LOAD,
	JOB_NAME,
	JOB_CODE,
	JOB_SOURCE,
	JOB_PROCESS, /* see process_job.h */
	JOB_POINTS,
	JOB_INDEX,
};

/* As the members of struct point_query and struct points. */
enum {
	ASK_USDT = 1,
	ASK_RETURNS = 2,
	ASK_EXACT = 4,
	ASK_ALIASES = 8,
};

enum {
	POINTS_ELF = 1,
	POINTS_GO = 2,
};

/*
 * The kernel emulates a few kinds of probed instruction, and steps through the rest, which costs
 * several times as much. This is the way from a function's entry to the first that it emulates. On
 * it no register changes that the caller relies on.
 */
struct lead {
	uint32_t size;
	uint16_t intact;  /* how many of the first arguments are still in their registers */
	uint8_t emulated; /* a flag: there is such a way */
	uint8_t loops;	  /* a flag: the function jumps back to its very entry */
};

enum {
	CODE_SAME_BUILD = 1,
	CODE_PRESENT = 2, /* which it is not in a debug file */
	CODE_KNOWN_MACHINE = 4,
};

enum {
	/* The binary itself names the file, so it may be taken from its path unless it is newer
	 * than the time given. Without this only the folders are searched. */
	SOURCE_OF_BINARY = 1,
};

enum source_status {
	SOURCE_READ,
	SOURCE_MISSING,
	SOURCE_FORBIDDEN,
	SOURCE_PRIVATE,
	SOURCE_NEWER,
	SOURCE_NOT_TEXT,
	SOURCE_TOO_LARGE,
	SOURCE_STATUSES,
};

enum {
	LOADED_ELF = 1,
	LOADED_KEEP_BINARY = 2, /* JOB_NAME will want it */
	LOADED_KEEP_ROOT = 4,	/* or a debug file under the process's root */
	LOADED_DWARF = 8,	/* JOB_NAME will take long */
};

/* Where a binary was seen. */
struct mapped_file {
	uint64_t id;	  /* 0 if the worker is to find it out */
	uint32_t pids[3]; /* processes under whose root @path may lie, or 0 */
	uint32_t in_root; /* where in @path the part below the process's own root begins */
	bool vouched;	  /* the descriptor that comes with it is the file, whatever the id */
	char path[PATH_MAX];
};

struct job_request {
	enum job_kind kind;
	bool symbols_only; /* open no file */
	bool may_stay;	   /* the broker of a JOB_PROCESS, as that process's reader */
	uint32_t owner;	   /* of the binary, as JOB_LOAD reported it, or NO_OWNER */
	uint64_t time_limit;
	struct mapped_file mapped;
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
	JOB_NOT_FOUND, /* gone or changed; another of its mappings may do better */
	JOB_FAILED,
	JOB_LARGE, /* not the last reply: the file to load has @id, and is granted @more_time */
};

struct job_reply {
	enum job_status status;
	uint64_t id, more_time;
	uint64_t copied; /* the size of JOB_FD_BINARY if that is a copy in memory, or 0 */
	uint32_t owner;
	uint32_t reader; /* the broker's PID, if it stays to serve this socket; or 0 */
	char why[120];
};

/* What holds for every job of a run. */
struct naming_options {
	string_vec debug_dirs;
	const char *kallsyms;  /* a file with the kernel's symbols, or NULL */
	const char *index_dir; /* a folder for JOB_INDEX, or NULL */
	bool debuginfod;
	bool no_inline;
	bool names_only; /* no lines or files, and one address stands for all that have its names */
	bool no_unwinding; /* tables are empty */
	bool for_listings; /* @debug_dirs may be meant for those alone */
	uint64_t max_heap; /* of each parser, or 0 for the sandbox's own limit */
};
