/* rewriter FILE OTHER OFFSET: runs the function at OFFSET in FILE, writes OTHER over it, and runs
 * that. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

typedef void spin_fn(void);

static FRAME void before(spin_fn *spin)
{
	for (double until = cpu_seconds() + 0.5; cpu_seconds() < until;)
		spin();
}

static FRAME void after(spin_fn *spin)
{
	for (double until = cpu_seconds() + 0.5; cpu_seconds() < until;)
		spin();
}

FRAME int main(int argc, char **argv)
{
	static char bytes[1 << 16];
	int file = argc == 4 ? open(argv[1], O_RDWR) : -1;
	ssize_t size = file < 0 ? -1 : read(open(argv[2], O_RDONLY), bytes, sizeof(bytes));
	char *code = mmap(NULL, sizeof(bytes), PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);

	if (size <= 0 || code == MAP_FAILED)
		return 1;
	code += strtoul(argv[3], NULL, 16);
	before((spin_fn *)code);
	if (pwrite(file, bytes, size, 0) != size)
		return 1;
	after((spin_fn *)code);
	return 0;
}
