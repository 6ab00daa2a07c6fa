/*
 * generated SECONDS anonymous|memfd: writes machine code as a JIT compiler does, with a frame
 * pointer, and has it call back into this program.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

/* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
static double seconds;

static FRAME void callback(void)
{
	BURN(seconds);
}

FRAME int main(int argc, char **argv)
{
	int fd = argc > 2 && !strcmp(argv[2], "memfd") ? memfd_create("code", 0) : -1;
	void *page;

	seconds = seconds_from(argc, argv, 1);
	if (fd >= 0 && ftruncate(fd, 4096))
		return 1;
	page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
		    MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	if (page == MAP_FAILED)
		return 1;
	memcpy(page, code, sizeof(code));
	((void (*)(void (*)(void)))page)(callback);
	return 0;
}
