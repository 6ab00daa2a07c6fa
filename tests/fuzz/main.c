#include <stdio.h>

#include "base/io.h"
#include "fuzz.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The readers of profiles share the code that tells formats apart; their seeds differ. */
static const struct {
	const char *name;
	target_fn *run;
} targets[] = {
#ifdef __TARGET_ARCH_arm64 /* a second program, with that unwinder alone */
	{ "arm64_cfi", fuzz_cfi },
	{ "arm64_code", fuzz_code },
	{ "arm64_walk", fuzz_walk },
#else
	{ "cfi", fuzz_cfi },
	{ "gopclntab", fuzz_gopclntab },
	{ "code", fuzz_code },
	{ "walk", fuzz_walk },
	{ "elf", fuzz_elf },
	{ "index", fuzz_index },
	{ "points", fuzz_points },
	{ "points_answer", fuzz_points_answer },
	{ "mangled", fuzz_mangled },
	{ "go_lines", fuzz_go_lines },
	{ "perf_data", fuzz_profile },
	{ "perf_script", fuzz_profile },
	{ "folded", fuzz_profile },
	{ "bpftrace", fuzz_profile },
	{ "cpuprofile", fuzz_profile },
	{ "pprof", fuzz_profile },
	{ "answer", fuzz_answer },
	{ "wire", fuzz_wire },
	{ "perf_map", fuzz_perf_map },
	{ "jitdump", fuzz_jitdump },
	{ "dotnet", fuzz_dotnet },
	{ "jvm", fuzz_jvm },
	{ "v8", fuzz_v8 },
	{ "function", fuzz_function },
	{ "kallsyms", fuzz_kallsyms },
	{ "beam", fuzz_beam },
	{ "config", fuzz_config },
	{ "services", fuzz_services },
#endif
};

static target_fn *chosen;

struct fuzz_file fuzz_file_of(struct cursor input)
{
	size_t size = cursor_left(&input);
	struct fuzz_file file = { .fd = memory_file(cursor_bytes(&input, size), size) };

	assert(file.fd >= 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

void fuzz_file_close(struct fuzz_file *file)
{
	close_fd(&file->fd);
}

bool fuzz_failed(struct error *error)
{
	bool failed = error;

	assert(!failed || *error->message);
	error_free(error);
	return failed;
}

int LLVMFuzzerInitialize(__attribute__((unused)) const int *argc,
			 __attribute__((unused)) char ***argv)
{
	const char *name = getenv("FUZZ_TARGET");

	for (size_t i = 0; name && i < COUNT_OF(targets); i++)
		if (!strcmp(name, targets[i].name))
			chosen = targets[i].run;
	if (chosen)
		return 0;
	fputs("FUZZ_TARGET names no target; set it to one of:", stderr);
	for (size_t i = 0; i < COUNT_OF(targets); i++)
		fprintf(stderr, " %s", targets[i].name);
	fputc('\n', stderr);
	exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	chosen(cursor_over(data, size));
	return 0;
}
