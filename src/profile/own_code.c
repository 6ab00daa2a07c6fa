#include "profile/own_code.h"

#include <fnmatch.h>

enum rank {
	RANK_NONE,
	RANK_MARK,
	RANK_SCHEDULER,
	RANK_KERNEL,
	RANK_ENTRY, /* to the kernel; plain folded stacks have no other sign of its frames */
	RANK_UNNAMED,
	RANK_LIBC,
	RANK_LIBRARY,
	RANK_STRIPPED, /* unnamed, in a binary of the user's */
	RANK_NATIVE,
	RANK_SCRIPT, /* above the native frames, since those may be its interpreter's */
};

/* Patterns, with a blank after each. */
static const char entries[] = "entry_SYSCALL* do_syscall_64 el0t_64_* el0_sync* asm_exc_* "
			      "asm_sysvec_* asm_common_interrupt ";
static const char libc_files[] = "libc.so* libc-2* libpthread* ld-* librt* libgcc_s* ?vdso? ";
/* For a static program, and for stacks without objects. */
static const char libc_names[] =
	"__* _IO_* _start pthread_* futex_* lll_* sem_* cnd_* mtx_* thrd_* start_thread clone "
	"clone3 syscall sleep usleep nanosleep clock_nanosleep pause read readv pread* write "
	"writev "
	"pwrite* poll ppoll select pselect epoll_* accept accept4 connect recv recvfrom recvmsg "
	"send "
	"sendto sendmsg wait wait4 waitpid waitid flock fcntl fcntl64 fsync fdatasync sigsuspend ";
static const char library_files[] =
	"libstdc++* libc++* java libjvm.so libjava.so libjli.so libnio.so libnet.so libpython* "
	"python[23]* "
	"libnode* node libuv* libruby* libperl* libcoreclr.so libSystem.* libgomp* ";
static const char library_names[] =
	"std::* <std::* core::* <core::* alloc::* tokio::* parking_lot* mio::* runtime.* runtime/* "
	"syscall.* internal/* sync.* time.* os.* net.* bufio.* io.* java[./]* jdk[./]* sun[./]* "
	"System.* Thread::* Kernel#* call_stub ";
static const char library_sources[] = "*/lib/python[23]* <frozen* node:* */lib/ruby/[0-9]* ";
static const char mutex_names[] = "*mutex_lock* *mutex_*[dk]lock* *lll_lock_wait* *rwlock_* "
				  "*ObjectMonitor::[eE]nter* *Lock.lock* *lock_contended* "
				  "take_gil flock fcntl* ";

static bool is_among(const char *name, const char *patterns)
{
	char pattern[64];

	for (const char *end; (end = strchr(patterns, ' ')); patterns = end + 1) {
		if (*patterns != *name && *patterns != '*' && *patterns != '?')
			continue;
		*(char *)mempcpy(pattern, patterns, end - patterns) = '\0';
		if (!fnmatch(pattern, name, 0))
			return true;
	}
	return false;
}

/* The methods of Java and .NET have their return type first. */
static const char *without_type(const char *name)
{
	const char *end = name + strcspn(name, " (<");

	return *end == ' ' && strchr(end, '(') ? end + 1 : name;
}

/* Folded stacks have no objects, but the name of an unnamed frame is [BINARY+0xADDRESS]. */
static const char *binary_of(const struct profile *profile, const struct profile_location *location,
			     const char *name, char room[NAME_MAX + 1])
{
	const char *object = base_name(profile_object_path(profile, location->object));
	const char *end = *name == '[' ? strrchr(name, '+') : NULL;

	if (*object || !end || end - name > NAME_MAX)
		return object;
	*(char *)mempcpy(room, name + 1, end - name - 1) = '\0';
	return strcmp(room, "unknown") ? room : "";
}

static enum rank rank_of(const struct profile *profile, const struct profile_location *location,
			 uint32_t function, const char *object)
{
	const char *name = profile_function_name(profile, function);
	const char *source = profile_string(profile, profile_function(profile, function)->file);
	bool native = location->kind == FRAME_USER;

	if (location->kind == FRAME_MARK)
		return RANK_MARK;
	if (location->kind == FRAME_KERNEL)
		return strstr(name, "schedule") ? RANK_SCHEDULER : RANK_KERNEL;
	if (is_among(name, entries))
		return RANK_ENTRY;
	if (*name == '[')
		return native && *object && *object != '[' && !is_among(object, libc_files) &&
				       !is_among(object, library_files) ?
			       RANK_STRIPPED :
			       RANK_UNNAMED;
	if (native && (is_among(object, libc_files) || is_among(name, libc_names)))
		return RANK_LIBC;
	if ((native && is_among(object, library_files)) ||
	    is_among(without_type(name), library_names) ||
	    (is_among(source, library_sources) && !strstr(source, "-packages/")))
		return RANK_LIBRARY;
	return native ? RANK_NATIVE : RANK_SCRIPT;
}

static void add_caller(struct own_frame *best, struct own_frame caller)
{
	if (caller.rank > best->rank || caller.rank == RANK_ENTRY) {
		best->function = caller.function;
		best->rank = caller.rank;
	}
	best->contends |= caller.contends;
	best->in_python |= caller.in_python;
	best->accepts |= caller.accepts;
	best->in_jvm |= caller.in_jvm;
	best->beyond_jvm |= caller.beyond_jvm;
}

struct error *own_code_init(struct own_code *code, const struct profile *profile)
{
	*code = (struct own_code){ profile, calloc(dict_count(&profile->locations) + 1,
						   sizeof(*code->locations)) };
	return code->locations ? NULL : error_nomem();
}

void own_code_free(struct own_code *code)
{
	free(take(&code->locations));
}

static struct own_frame judge_function(const struct profile *profile,
				       const struct profile_location *location, uint32_t function)
{
	char room[NAME_MAX + 1];
	const char *name = profile_function_name(profile, function);
	const char *source = profile_string(profile, profile_function(profile, function)->file);
	const char *object = binary_of(profile, location, name, room);
	enum rank rank = rank_of(profile, location, function, object);
	bool in_jvm = !strcmp(object, "libjvm.so");

	return (struct own_frame){
		.function = function,
		.rank = rank,
		.contends = is_among(name, mutex_names),
		.in_python = location->kind == FRAME_RUNTIME &&
			     is_among(source, "*.py <string> <stdin> "),
		.accepts = is_among(name, "accept accept4 *_accept* "),
		.in_jvm = in_jvm,
		.beyond_jvm = rank == RANK_MARK ? !strcmp(name, TRUNCATED_NAME) :
						  rank > RANK_ENTRY && rank != RANK_LIBC &&
							  !in_jvm && !is_among(object, libc_files),
	};
}

static struct own_frame judge(const struct own_code *code, uint32_t id)
{
	struct own_frame *best = &code->locations[id];
	size_t lines;
	const struct profile_location *location = profile_location(code->profile, id, &lines);

	if (best->rank)
		return *best;
	for (size_t i = 0; i < lines; i++)
		add_caller(best,
			   judge_function(code->profile, location, location->lines[i].function));
	return *best;
}

struct own_frame own_code_find(const struct own_code *code, const uint32_t *leaf, size_t count,
			       int step)
{
	struct own_frame best = { .function = DICT_NONE };

	for (size_t i = 0; i < count; i++) {
		struct own_frame caller = judge(code, leaf[(ptrdiff_t)i * step]);

		/* Python waits for work within its library, and takes a lock in the user's frame.
		 */
		caller.contends |=
			caller.in_python && !best.in_python && caller.rank == RANK_SCRIPT;
		add_caller(&best, caller);
	}
	return best;
}
