/*
 * The binaries that samples have been seen in, by file id, from first sight to eviction. Each has
 * its unwind table, which the kernel side is told of, and what naming has learnt or will need.
 */
#pragma once

#include "abi/abi.h"
#include "base/blobs.h"
#include "binary/jobs.h"
#include "catalogue/name_cache.h"
#include "catalogue/tables.h"

enum binary_state {
	BINARY_UNSEEN, /* or not found so far, and worth another try */
	BINARY_LOADING,
	BINARY_LOADED,
	BINARY_UNUSABLE,
};

/* See binary/index.h. */
struct binary_index {
	struct cursor file, pieces; /* mapped, or empty; the file has the symfile too */
	uint64_t stamp;		    /* of its debug files */
	uint64_t checked;	    /* when the last JOB_INDEX was queued, or 0 */
	bool pending, refused;
};

struct binary {
	enum binary_state state;
	uint32_t attempts;
	uint64_t id;
	uint32_t pids[3], in_root, owner; /* as in struct mapped_file and struct job_reply */
	const char *path, *build_id;	  /* never NULL */
	struct cursor symfile;
	struct binary_index index;
	struct unwind_table table;
	uint64_t table_key;
	bool is_collected; /* the kernel side has its runtime, until it is swept away */
	struct runtime_info runtime;
	int fd, root;	 /* kept only if naming will read through them, else -1 */
	uint64_t copied; /* the memory that @fd takes while it is open */
	uint32_t keep;	 /* which of the two those are, as LOADED_KEEP_* */
	bool has_dwarf, was_named;
	bool symbols_only;		     /* reading more of it has crashed or hung */
	uint32_t retries;		     /* after failures to load or to name it */
	uint64_t failed_at;		     /* the last of those, or 0 */
	uint64_t lacks_table, lacks_symbols; /* the bytes that found no room, or 0 */
	uint64_t retired; /* when the kernel side forgot it, as we will unless it is seen; or 0 */
	uint64_t last_used;
	uint64_t held_since; /* 0 unless a descriptor is or was just held */
	char trouble[sizeof(((struct job_reply *)0)->why)];
};

static inline void binary_close(struct binary *binary)
{
	close_fd(&binary->fd);
	close_fd(&binary->root);
}

static inline bool binary_is_starved(const struct binary *binary)
{
	return binary->lacks_table || binary->lacks_symbols;
}

struct binaries {
	struct jobs jobs;
	const struct naming_options *options;
	struct program *program; /* NULL if only userspace walks */
	struct tables tables;
	warn_fn *warn;
	struct dict files;	/* id to struct binary */
	struct blobs bytes;	/* paths, build ids and symfiles, each once */
	struct dict complained; /* the paths that were warned of */
	struct name_cache names;
	uint64_t max_bytes;		       /* of symfiles */
	uint64_t index_bytes, max_index_bytes; /* on disk */
	uint64_t loads, evicted;
	uint64_t intervals;	/* that have been named */
	uint64_t runtime_loads; /* those of the loads that were a runtime's */
	bool crowded;		/* a table or a symfile has not fitted */
	bool warned_of_room;
};

/* Forks the worker, so call it before any thread is made. Call binaries_free() in any case. */
struct error *binaries_init(struct binaries *binaries, const struct naming_options *options,
			    warn_fn *warn);
/* Before any is loaded: from here on @program is kept informed. */
struct error *binaries_connect(struct binaries *binaries, struct program *program,
			       uint64_t max_table_bytes);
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
/* One in the state TABLE_PENDING if there is none yet. */
struct unwind_table binaries_table(const struct binaries *binaries, uint64_t id);
/* Gives it the parser's @table, which may be empty, and tells the kernel side. */
void binaries_install(struct binaries *binaries, struct binary *binary, enum table_state state,
		      struct cursor table);
/* Loads the walkers that the kernel side lacks for them, and warns of those that it refuses. */
void binaries_add_walkers(struct binaries *binaries);
/* Notes that samples lie in it. */
void binaries_use(struct binaries *binaries, struct binary *binary);
/* Closes the descriptors that were taken before @time. They are taken again at the next sample. */
void binaries_release(struct binaries *binaries, uint64_t time);
/* Warns of a file once, and of only so many files. */
void binaries_complain(struct binaries *binaries, const struct binary *binary, const char *cost,
		       const char *why);

/* For a JOB_NAME or a JOB_INDEX. */
struct job_request binary_request(const struct binary *binary, enum job_kind kind,
				  uint64_t time_limit);
/* As jobs_add(), for one of those. Its input is given the symfile. */
struct error *binaries_add_job(struct binaries *binaries, struct job *job);

/* In indexes.c. Its frames are being named; has its index made or checked, if that is due. */
struct error *binaries_keep_indexed(struct binaries *binaries, struct binary *binary);
/* Appends JOB_NAME's output for each offset. False unless its index has them all. */
must_check bool binary_look_up(const struct binary *binary, const u64_vec *offsets,
			       struct buffer *out);
void binary_unmap_index(struct binaries *binaries, struct binary *binary);

/* In eviction.c. The interval from @since to @until has been named, as have all before it. */
struct error *binaries_evict(struct binaries *binaries, uint64_t since, uint64_t until,
			     uint64_t forget_after);
/* Frees those of @binaries->bytes that no binary has any more. */
struct error *binaries_sweep_bytes(struct binaries *binaries);
bool binaries_are_crowded(const struct binaries *binaries);
