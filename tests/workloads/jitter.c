/*
 * jitter SECONDS map|dump|silent NAME...: a JIT compiler. For each name it writes the same code to
 * the same address, says so in a perf map or a jitdump, and runs it under a C function of that
 * turn. The code calls itself, and then back into this program.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define DEPTH 300

#ifdef __aarch64__
/*
 * The frame record lies at the bottom of the frame, where it does not give the caller's sp.
 * stp x29, x30, [sp, -32]!; mov x29, sp; subs w1, w1, 1; b.eq 1f; bl itself; b 2f; 1: blr x0;
 * 2: ldp x29, x30, [sp], 32; ret
 */
static const uint32_t code[] = { 0xa9be7bfd, 0x910003fd, 0x71000421, 0x54000060, 0x97fffffc,
				 0x14000002, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0 };
#else
/* push rbp; mov rbp, rsp; dec esi; jz 1f; call itself; jmp 2f; 1: call rdi; 2: pop rbp; ret */
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xce, 0x74, 0x07, 0xe8, 0xf3,
				      0xff, 0xff, 0xff, 0xeb, 0x02, 0xff, 0xd7, 0x5d, 0xc3 };
#endif
static double seconds;

typedef void generated_fn(void (*callback)(void), int depth);

static FRAME void callback(void)
{
	BURN(seconds);
}

static FRAME void first_turn(generated_fn *run)
{
	run(callback, DEPTH);
}

static FRAME void later_turn(generated_fn *run)
{
	run(callback, DEPTH);
}

static FILE *open_dump(void)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, (uint32_t)getpid() };
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	file = fopen(path, "w+");
	if (!file || !fwrite(header, sizeof(header), 1, file) ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
		exit(1);
	return file;
}

static void add_to_dump(FILE *file, void *page, const char *name)
{
	uint64_t record[7] = { (sizeof(record) + strlen(name) + 1 + sizeof(code)) << 32,
			       0,
			       0,
			       (uintptr_t)page,
			       (uintptr_t)page,
			       sizeof(code) };
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	record[1] = now.tv_sec * 1000000000ULL + now.tv_nsec;
	fwrite(record, sizeof(record), 1, file);
	fwrite(name, strlen(name) + 1, 1, file);
	fwrite(code, sizeof(code), 1, file);
}

FRAME int main(int argc, char **argv)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *kind = argc > 2 ? argv[2] : "";
	FILE *file = NULL;
	char path[64];

	seconds = seconds_from(argc, argv, 1);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (*kind != 's')
		file = *kind == 'd' ? open_dump() : fopen(path, "a");
	if (page == MAP_FAILED || (*kind != 's' && !file))
		return 1;
	for (int i = 3; i < argc; i++) {
		memcpy(page, code, sizeof(code));
		__builtin___clear_cache(page, (char *)page + sizeof(code));
		/* As in V8, a map is flushed line by line, and a dump only at the end. */
		if (*kind == 'd')
			add_to_dump(file, page, argv[i]);
		else if (file && (fprintf(file, "%p %zx %s\n", page, sizeof(code), argv[i]) < 0 ||
				  fflush(file)))
			return 1;
		(i == 3 ? first_turn : later_turn)((generated_fn *)page);
	}
	return file && fclose(file);
}
