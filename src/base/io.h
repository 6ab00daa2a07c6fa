/* Whole reads and writes, and descriptors over sockets. Failure is false, with errno set. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

#define MESSAGE_FDS 6

static inline void close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

must_check bool write_all(int fd, const void *bytes, size_t len);
/* As buffer_block(). */
must_check bool write_block(int fd, const void *bytes, size_t len);
/* Appends the rest of @fd to @out; EFBIG if that would pass @limit. */
must_check bool read_all(int fd, size_t limit, struct buffer *out);
/* Reads the file @path into @text, with a NUL after it. Also false if it is empty. */
must_check bool read_whole(int dir, const char *path, size_t limit, struct buffer *text);
/* The first line of a small file such as a sysctl, without its newline. */
must_check bool read_line(int dir, const char *path, char *line, size_t size);
/* An anonymous file that holds @bytes and is at its start, or -1. */
int memory_file(const void *bytes, size_t len);
/* An empty file without a name in @folder. -1 unless that is on a disk with plenty of room. */
int disk_file(const char *folder);
/* Maps one for reading, where no child inherits it. Empty on failure. */
struct cursor disk_map(int fd, size_t size);
/* Leaves its pages to the kernel's cache, until they are read again. */
void disk_release(struct cursor mapped);

/* One message on a SOCK_SEQPACKET socket, with @count descriptors of which any may be -1. */
must_check bool message_send(int socket, const void *bytes, size_t len, const int *fds, int count);
/* Receives exactly that. EPIPE at the end of the stream. */
must_check bool message_receive(int socket, void *bytes, size_t len, int *fds, int count);
