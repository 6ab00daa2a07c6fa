#include "base/io.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#define PLENTY_OF_ROOM (2048 * MIB)

bool write_all(int fd, const void *bytes, size_t len)
{
	for (const char *at = bytes; len;) {
		ssize_t done = TEMP_FAILURE_RETRY(write(fd, at, len));

		if (done < 0)
			return false;
		at += done;
		len -= done;
	}
	return true;
}

bool write_block(int fd, const void *bytes, size_t len)
{
	return write_all(fd, &(uint64_t){ len }, sizeof(uint64_t)) && write_all(fd, bytes, len);
}

bool read_all(int fd, size_t limit, struct buffer *out)
{
	for (;;) {
		ssize_t got;

		if (!vec_reserve(out, 4 * KIB)) {
			errno = ENOMEM;
			return false;
		}
		got = TEMP_FAILURE_RETRY(read(fd, out->at + out->len, out->cap - out->len));
		if (got <= 0)
			return !got;
		out->len += got;
		if (out->len > limit) {
			errno = EFBIG;
			return false;
		}
	}
}

bool read_whole(int dir, const char *path, size_t limit, struct buffer *text)
{
	autoclose int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && read_all(fd, limit, text) && *buffer_string(text);
}

bool read_line(int dir, const char *path, char *line, size_t size)
{
	autoclose int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, line, size - 1));

	line[MAX(got, 0)] = '\0';
	line[strcspn(line, "\n")] = '\0';
	return got >= 0;
}

int disk_file(const char *folder)
{
	autoclose int fd = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	struct statfs disk;

	if (fd < 0 || fstatfs(fd, &disk))
		return -1;
	if (disk.f_type != TMPFS_MAGIC && (uint64_t)disk.f_bavail * disk.f_bsize >= PLENTY_OF_ROOM)
		return take_fd(&fd);
	errno = ENOSPC;
	return -1;
}

/* If the advice is not taken, here or below, only memory is lost. */
struct cursor disk_map(int fd, size_t size)
{
	void *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		return cursor_over(NULL, 0);
	madvise(mapped, size, MADV_DONTFORK);
	return cursor_over(mapped, size);
}

void disk_release(struct cursor mapped)
{
	if (mapped.size)
		madvise((void *)mapped.data, mapped.size, MADV_DONTNEED);
}

int memory_file(const void *bytes, size_t len)
{
	autoclose int fd = memfd_create("stacktally", MFD_CLOEXEC);

	if (fd < 0 || !write_all(fd, bytes, len) || lseek(fd, 0, SEEK_SET))
		return -1;
	return take_fd(&fd);
}

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(MESSAGE_FDS * sizeof(int))];
};

/* A leading byte says which of the descriptors are present. */
bool message_send(int socket, const void *bytes, size_t len, const int *fds, int count)
{
	union control control = { .space = { 0 } };
	uint8_t present = 0;
	struct iovec parts[] = { { &present, 1 }, { (void *)bytes, len } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	size_t size = 0;

	for (int i = 0; i < count; i++) {
		if (fds[i] < 0)
			continue;
		present |= 1 << i;
		memcpy(control.space + CMSG_LEN(size), &fds[i], sizeof(int));
		size += sizeof(int);
	}
	if (size) {
		control.header.cmsg_len = CMSG_LEN(size);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

bool message_receive(int socket, void *bytes, size_t len, int *fds, int count)
{
	union control control = { .space = { 0 } };
	uint8_t present = 0;
	struct iovec parts[] = { { &present, 1 }, { bytes, len } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = 2,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	bool whole = got == (ssize_t)len + 1 && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC));
	struct cursor passed = cursor_over(NULL, 0);

	if (got >= 0 && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		passed = cursor_over(control.space + CMSG_LEN(0),
				     control.header.cmsg_len - CMSG_LEN(0));
	for (int i = 0; i < count; i++)
		fds[i] = whole && (present & 1 << i) && cursor_left(&passed) ?
				 (int)cursor_u32(&passed) :
				 -1;
	while (cursor_left(&passed))
		close((int)cursor_u32(&passed));
	if (!whole && got >= 0)
		errno = !got ? EPIPE : message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
	return whole;
}
