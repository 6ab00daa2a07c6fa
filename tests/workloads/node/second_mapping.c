/* Preloaded, it maps a page of Node's code again, below the loader's, as V8 does its builtins. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096L
#define LOW_ADDRESS ((void *)0x100000)

static __attribute__((constructor)) void map_again(void)
{
	const char *function = dlsym(RTLD_DEFAULT, "node_module_register");
	Dl_info binary;
	int fd = dladdr(function, &binary) ? open(binary.dli_fname, O_RDONLY) : -1;

	if (fd < 0 ||
	    mmap(LOW_ADDRESS, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd,
		 (function - (const char *)binary.dli_fbase) & -PAGE) != LOW_ADDRESS)
		abort();
	close(fd);
}
