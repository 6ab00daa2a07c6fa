#include "probe/detacher.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/thread.h"

static void *close_each(void *context)
{
	const struct detacher *detacher = context;

	for (int fd; read(detacher->pipe[0], &fd, sizeof(fd)) == sizeof(fd) && fd >= 0;)
		close(fd);
	return NULL;
}

static void start(struct detacher *detacher)
{
	if (pipe2(detacher->pipe, O_CLOEXEC))
		return;
	while (detacher->started < DETACHER_THREADS &&
	       !thread_start(&detacher->threads[detacher->started], close_each, detacher))
		detacher->started++;
	for (size_t i = 0; !detacher->started && i < COUNT_OF(detacher->pipe); i++)
		close_fd(&detacher->pipe[i]);
}

void detach(struct detacher *detacher, fd_vec *links)
{
	if (links->len && !detacher->started)
		start(detacher);
	vec_each(fd, links)
		if (*fd >= 0 &&
		    (!detacher->started || !write_all(detacher->pipe[1], fd, sizeof(*fd))))
			close_fd(fd);
	vec_free(links);
}

void detacher_finish(struct detacher *detacher)
{
	if (!detacher->started)
		return;
	/* A child may still have the pipe, so its end would not be seen. */
	for (size_t i = 0; i < detacher->started; i++)
		if (!write_all(detacher->pipe[1], &(int){ -1 }, sizeof(int)))
			break;
	close_fd(&detacher->pipe[1]);
	while (detacher->started)
		pthread_join(detacher->threads[--detacher->started], NULL);
	close_fd(&detacher->pipe[0]);
}
