#include "binary/debuginfod.h"

#include <dlfcn.h>

#define LIBRARY "libdebuginfod.so.1"

static struct {
	void *(*begin)(void);
	int (*find)(void *client, const char *build_id, int len, char **path);
	void (*end)(void *client);
} library;

struct error *debuginfod_load(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	void *handle;

	if (!urls || !*urls)
		return error_new(
			"--debuginfod has no server to ask; set DEBUGINFOD_URLS (sudo drops it "
			"unless given --preserve-env=DEBUGINFOD_URLS)");
	handle = dlopen(LIBRARY, RTLD_NOW);
	if (handle) {
		library.begin = dlsym(handle, "debuginfod_begin");
		library.find = dlsym(handle, "debuginfod_find_debuginfo");
		library.end = dlsym(handle, "debuginfod_end");
	}
	if (!library.begin || !library.find || !library.end)
		return error_new("--debuginfod cannot load " LIBRARY
				 "; install elfutils' debuginfod "
				 "client (libdebuginfod1 on Debian)");
	return NULL;
}

int debuginfod_fetch(const char *build_id)
{
	void *client;
	int fd;

	if (!library.begin || build_id[strspn(build_id, "0123456789abcdef")])
		return -1;
	client = library.begin();
	if (!client)
		return -1;
	fd = library.find(client, build_id, 0, NULL); /* a length of 0 means hex */
	library.end(client);
	return MAX(fd, -1);
}
