/* The binaries that samples have been seen in, by file id, each with what naming it will need. */
#pragma once

#include "abi/abi.h"
#include "base/blobs.h"
#include "resolve/jobs.h"
#include "resolve/name_cache.h"

enum binary_state {
	BINARY_UNSEEN, /* or not found so far, and worth another try */
	BINARY_LOADING,
	BINARY_LOADED,
	BINARY_UNUSABLE,
};

struct binary {
	enum binary_state state;
	uint32_t attempts;
	uint64_t id;
	uint32_t pids[3], in_root, owner; /* as in struct mapped_file and struct job_reply */
	const char *path, *build_id;	  /* never NULL */
	struct cursor symfile;
	struct runtime_info runtime;
	int fd, root;  /* kept only if naming will read through them, else -1 */
	uint32_t keep; /* which of the two those are, as LOADED_KEEP_* */
	bool has_dwarf;
	bool symbols_only;		     /* reading more of it has crashed or hung */
	uint32_t retries;		     /* after failures to load or to name it */
	uint64_t failed_at;		     /* the last of those, or 0 */
	uint64_t lacks_table, lacks_symbols; /* the bytes that found no room, or 0 */
	bool retired; /* the kernel side has forgotten it, and we will unless it is seen again */
	uint64_t last_used,
		held_since; /* @held_since is 0 unless a descriptor is or was just held */
	char trouble[sizeof(((struct job_reply *)0)->why)];
};

static inline bool binary_is_starved(const struct binary *binary)
{
	return binary->lacks_table || binary->lacks_symbols;
}

/* Whom to tell of loaded files. */
struct binary_listener {
	/* @table is a struct table_header and its words; it is empty if there is none. */
	struct error *(*loaded)(void *context, uint64_t id, enum table_state state,
				struct cursor table);
	/* The file was not found: it should be reported again at its next sample. */
	void (*missed)(void *context, uint64_t id);
	/* A retired file is in use again. */
	struct error *(*revived)(void *context, uint64_t id);
	void *context;
};

struct binaries {
	struct jobs jobs;
	const struct naming_options *options;
	struct binary_listener listener;
	warn_fn *warn;
	struct dict files;	/* id to struct binary */
	struct blobs bytes;	/* paths, build ids and symfiles, each once */
	struct dict complained; /* the paths that were warned of */
	struct name_cache names;
	uint64_t max_bytes; /* of symfiles */
	bool crowded;	    /* one has not fitted */
};

/* Forks the worker, so call it before any thread is made. Call binaries_free() in any case. */
struct error *binaries_init(struct binaries *binaries, const struct naming_options *options,
			    warn_fn *warn);
void binaries_free(struct binaries *binaries);

/*
 * Has the file loaded, unless it is known. Takes @fd and @root, which are O_PATH or -1. A
 * file without an id is a guess at what will run, and waits for the others.
 */
struct error *binaries_load(struct binaries *binaries, const struct mapped_file *mapped, int fd,
			    int root);
struct error *binaries_load_vdso(struct binaries *binaries);
/* A copy of our own vDSO, or -1. */
int binaries_open_vdso(void);
/* The entry for @id, made if need be, without loading anything. NULL when memory runs out. */
struct binary *binaries_enter(struct binaries *binaries, uint64_t id,
			      const struct mapped_file *mapped);
/* NULL for a file that was never seen. */
struct binary *binaries_find(const struct binaries *binaries, uint64_t id);
/* Notes that samples lie in it. */
struct error *binaries_use(struct binaries *binaries, struct binary *binary);
/* Warns of a file once, and of only so many files. */
void binaries_complain(struct binaries *binaries, const struct binary *binary, const char *cost,
		       const char *why);
