/*
 * A library to preload into stacktally. While the folder $FAULTS has a file named after one of
 * these functions, that function misbehaves.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

typedef int sample_fn(void *context, void *data, size_t size);

static bool is_on(const char *function)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAULTS"), function);
	return !access(path, F_OK);
}

static int fail(void)
{
	errno = EIO;
	return -EIO;
}

int bpf_map_lookup_elem(int fd, const void *key, void *value)
{
	return is_on(__func__) ? fail() : REAL(bpf_map_lookup_elem)(fd, key, value);
}

int bpf_map_update_elem(int fd, const void *key, const void *value, unsigned long long flags)
{
	return is_on(__func__) ? fail() : REAL(bpf_map_update_elem)(fd, key, value, flags);
}

int bpf_map_lookup_and_delete_batch(int fd, void *from, void *to, void *keys, void *values,
				    unsigned int *count, const void *options)
{
	return is_on(__func__) ? fail() :
				 REAL(bpf_map_lookup_and_delete_batch)(fd, from, to, keys, values,
								       count, options);
}

static sample_fn *take_record;

static int drop_record(void *context, void *data, size_t size)
{
	return is_on("ring_buffer__consume") ? 0 : take_record(context, data, size);
}

void *ring_buffer__new(int fd, sample_fn *take, void *context, const void *options)
{
	take_record = take;
	return REAL(ring_buffer__new)(fd, drop_record, context, options);
}

/* Only the main process's, of the worker's answers. */
void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	char name[16] = "";

	if (prot != PROT_READ || flags != MAP_PRIVATE || prctl(PR_GET_NAME, name) ||
	    strcmp(name, "stacktally") != 0 || !is_on(__func__))
		return REAL(mmap)(addr, len, prot, flags, fd, offset);
	errno = ENOMEM;
	return MAP_FAILED;
}

/* As when a process holds the lock on its mappings. */
int open(const char *path, int flags, ...) /* NOLINT(readability-inconsistent-declaration-*) */
{
	va_list args;
	int mode;

	va_start(args, flags);
	mode = va_arg(args, int);
	va_end(args);
	while (strstr(path, "/map_files/") && is_on(__func__))
		usleep(10000);
	return REAL(open)(path, flags, mode);
}
