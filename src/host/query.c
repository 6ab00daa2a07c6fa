#include "host/query.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "abi/abi.h"

static uint32_t ask(int program, enum query query, uint64_t argument)
{
	const uint64_t arguments[] = { query, argument };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return bpf_prog_test_run_opts(program, &run) ? 0 : run.retval;
}

uint64_t query_file_id(int program, int fd)
{
	void *mapped = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	uint64_t id;

	if (mapped == MAP_FAILED)
		return 0;
	id = (uint64_t)ask(program, QUERY_FILE_ID_HIGH, (uintptr_t)mapped) << 32 |
	     ask(program, QUERY_FILE_ID_LOW, (uintptr_t)mapped);
	return munmap(mapped, 1) ? 0 : id;
}

uint32_t query_global_pid(int program, int folder)
{
	return ask(program, QUERY_GLOBAL_PID, folder);
}

struct kernel_relocs query_relocs(int program)
{
	return (struct kernel_relocs){ (uint64_t)ask(program, QUERY_TEXT_RELOC, 32) << 32 |
					       ask(program, QUERY_TEXT_RELOC, 0),
				       (uint64_t)ask(program, QUERY_DATA_RELOC, 32) << 32 |
					       ask(program, QUERY_DATA_RELOC, 0) };
}
