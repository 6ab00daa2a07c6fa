/* What each row of abi/runtimes.h provides in userspace. Its walker is in bpf/runtimes/. */
#pragma once

#include "abi/abi.h"
#include "base/buffer.h"
#include "unwind/builder.h"

/* A binary, as far as recognising a runtime needs it. Addresses are the ELF file's own. */
struct runtime_binary {
	/* False unless it defines @name. */
	bool (*symbol)(const struct runtime_binary *binary, const char *name,
		       struct file_range *addresses);
	/* Where the loader puts the address of the variable @name, which a program may have copied.
	 */
	uint64_t (*slot)(const struct runtime_binary *binary, const char *name);
	/* From @address to the end of its segment. */
	struct cursor (*bytes)(const struct runtime_binary *binary, uint64_t address);
	/* The pointer that is at @address once the loader has relocated it, or 0. */
	uint64_t (*pointer)(const struct runtime_binary *binary, uint64_t address);
	/* Where its constants have the first pointer to @target that lies after @after, or 0. */
	uint64_t (*pointer_to)(const struct runtime_binary *binary, uint64_t target,
			       uint64_t after);
	/* What follows the first @text among its constants, or nothing. */
	struct cursor (*text_after)(const struct runtime_binary *binary, const char *text);
	/* The file offsets of a function, and of the part that the compiler has split off as cold.
	 */
	void (*parts)(const struct runtime_binary *binary, struct file_range function,
		      struct file_range parts[2]);
	void (*add_symbol)(const struct runtime_binary *binary, struct file_range function,
			   const char *name);
	struct section constants, variables;
	struct unwind_builder *builder; /* it has the declared rules, and may be given more */
};

/* What a process was not started with. */
enum lack {
	LACKS_JVM_FRAME_POINTER,
	LACKS_JVM_MAP,
	LACKS_NODE_MAP,
	LACKS_NODE_FRAMES,
	LACK_COUNT,
};

/* Each goes after "PID N": what the lack costs and, after a semicolon, the flag that mends it. */
extern const char *const lack_texts[LACK_COUNT];

/* What the readings of a process have found. The sandbox writes it, so its flags are no bools. */
struct process_state {
	struct runtime_info runtime; /* of the first of its binaries that can be attached */
	uint64_t base;		     /* what the loader has added to that binary's addresses */
	uint64_t kinds;		     /* a bit for each runtime that is among its binaries */
	uint64_t own[8];	     /* a struct of JIT's own */
	uint64_t kept[16];	     /* and one of the attached runtime's */
	uint8_t attached, alive;
	uint8_t unknown; /* its runtime is of a version that cannot be attached */
	uint8_t lacks[LACK_COUNT];
	uint8_t read_often;  /* only the readings tell when its code was replaced */
	uint8_t read_always; /* it may tell of a replacement after its last sample */
	/* Of the last reading's entries: they may repeat earlier ones, were too many, or were bad.
	 */
	uint8_t repeats, too_large;
	uint64_t malformed;
	char why[120]; /* a complaint, or "" */
};

/* One reading of a process that runs generated code. */
struct reading {
	struct process_record who; /* without a PID it is a recording's, and may be long gone */
	uint64_t boot_offset;	   /* by which our boot clock is ahead of the host's */
	uint64_t first_seen;
	bool sampled, may_signal; /* since the last reading; as --jvm-attach allows */
	bool only_attached;	  /* it is for the attached runtime alone, and not for JIT */
	struct process_state state;
	/* The broker adds these. */
	bool pid_reused;
	int pidfd; /* or -1 */
	int root;  /* the process's, with O_PATH, or -1 */
	int file;  /* kept from one reading to the next, or -1 */
};

struct interpreted_function;
struct memory_cache;
struct replay;
struct stepper;

/* Any of the functions may be NULL. */
struct runtime {
	const char *name, *versions; /* for check, and for the warning of an unknown version */
	const char *library; /* how its usual name begins, so that a command's is read in advance */
	/* In the sandbox, for each binary. Fills in what is not common to all runtimes. */
	bool (*recognise)(const struct runtime_binary *binary, struct runtime_info *info);

	/* An interpreter, whose walker collects frames and sends their functions, has line(). */
	/* The line of the instruction at @offset, or 0. The arguments are a function_record's. */
	uint32_t (*line)(uint32_t format, struct cursor lines, uint32_t first_line,
			 uint64_t offset);
	/* Sets the name and the file from a record's bytes, if they need more than decoding. */
	bool (*spell)(struct interpreted_function *function, struct cursor name,
		      struct cursor file);
	/* Whether a native function of its binary only runs code or passes calls on. */
	bool (*is_plumbing)(const char *function);
	/* The same for an interpreted function, or for generated code, whose @file is "". */
	bool (*is_shim)(const char *function, const char *file);
	/* If its frames have OFFSET_OWN_FUNCTION: whether some plumbing is part of calling one. */
	bool (*calls_method)(const char *function);
	/* Its walker has no anchors, and ends the run of each call of @loop with a FILE_RUN_END. */
	bool counts_runs;
	/*
	 * If its runs have no anchors: whether a call of its loop by @caller, a function of its own
	 * binary, begins a run. One from another binary always does. The walker ends those runs
	 * with FILE_RUN_END, and any frames after the last are the program's top level.
	 */
	bool (*begins_run)(const char *caller);
	/* Beside begins_run(): whether in this binary a caller without a name may begin one too. */
	bool (*hides_runs)(const struct runtime_info *info);

	/* Whether a generated_frame() may get no name however soon it is read. */
	bool (*is_guess)(struct frame frame);

	/*
	 * The rest are for generated code, and run in the sandbox, which can only read the @memory
	 * of the process. This one is tried until it is true, or has found the version unknown. It
	 * completes the state's runtime, whose walker then steps that process and its forks.
	 */
	bool (*attach)(struct process_state *state, int memory);
	/* Writes the code_frames of a generated_frame(); none if its code is gone. */
	void (*name_code)(const struct process_state *state, struct memory_cache *cache,
			  struct frame frame, struct buffer *frames);
	/* As the walker does, for a deferred walk, until that has left the runtime's code. */
	enum stop (*step)(struct stepper *stepper, const struct process_state *process);
	/* Or this, for one frame, outside the sandbox: it reads only the copy of the stack. */
	enum stop (*replay_frame)(struct replay *replay, const struct runtime_info *info);
};

#define RUNTIME_DECLARATION(NAME, name) extern const struct runtime name##_runtime;
RUNTIMES(RUNTIME_DECLARATION)

/* NULL for RUNTIME_NONE, and for any number that is no kind. */
const struct runtime *runtime_of(uint32_t kind);
/* Leaves @info->kind at RUNTIME_NONE if it is no runtime's. */
void runtime_recognise(const struct runtime_binary *binary, struct runtime_info *info);

/* A struct function_record, read. */
struct interpreted_function {
	const struct runtime *runtime;
	struct buffer name, file; /* UTF-8 */
	uint32_t format, first_line;
	struct cursor lines; /* borrowed from the record */
};

/* False if it makes no sense. It may be called again on one @function. */
must_check bool function_read(struct interpreted_function *function, struct cursor record);
void function_free(struct interpreted_function *function);
