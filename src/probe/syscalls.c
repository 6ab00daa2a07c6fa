#include <asm/unistd.h>

#include "probe/kernel.h"

static const char *const names[] = {
#define SYSCALL(name) [__NR_##name] = #name,
#include "syscall_names.h"
};

/* A tracepoint has the name of the kernel's function. */
static const struct {
	const char *function, *call;
} spellings[] = {
	{ "newstat", "stat" },		 { "newlstat", "lstat" },      { "newfstat", "fstat" },
	{ "newuname", "uname" },	 { "sendfile64", "sendfile" }, { "umount", "umount2" },
	{ "fadvise64_64", "fadvise64" },
};

const char *syscall_name(uint32_t number)
{
	return number < COUNT_OF(names) ? names[number] : NULL;
}

int syscall_number(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(spellings); i++)
		if (!strcmp(name, spellings[i].function))
			name = spellings[i].call;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (names[i] && !strcmp(name, names[i]))
			return (int)i;
	return -1;
}
