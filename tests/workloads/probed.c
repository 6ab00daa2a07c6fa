/* probed SECONDS: burns below a function on which it has put a uretprobe, as a tracer would. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

extern const char program_start[] __asm__("__executable_start");

static FRAME void leaf(double seconds)
{
	BURN(seconds);
}

static FRAME void traced(double seconds)
{
	leaf(seconds);
}

FRAME int main(int argc, char **argv)
{
	int types = open("/sys/bus/event_source/devices/uprobe/type", O_RDONLY);
	char type[16] = "";
	struct perf_event_attr probe = {
		.size = sizeof(probe),
		.config = 1, /* on return */
		.uprobe_path = (uintptr_t)argv[0],
		.probe_offset = (uintptr_t)traced - (uintptr_t)program_start,
	};

	if (read(types, type, sizeof(type) - 1) <= 0)
		return 1;
	probe.type = strtoul(type, NULL, 10);
	if (syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) < 0)
		return 1;
	traced(seconds_from(argc, argv, 1));
	return 0;
}
