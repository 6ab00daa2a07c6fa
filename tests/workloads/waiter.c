/* waiter CASE [NUMBER]: waits with known causes, and known wakers. */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define PAUSE 20000 /* microseconds */
#define POOL 8

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, spare = PTHREAD_MUTEX_INITIALIZER;
static int rounds, there[2], back[2];

static void check(int succeeded)
{
	if (!succeeded) {
		perror("waiter");
		_exit(1);
	}
}

static pthread_t start(void *(*function)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	check(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 1 << 18) &&
	      !pthread_create(&thread, &small, function, NULL));
	return thread;
}

static FRAME void tell(const int ends[2])
{
	check(write(ends[1], "", 1) == 1);
}

static FRAME void hear(const int ends[2])
{
	check(read(ends[0], &(char){ 0 }, 1) == 1);
}

/* The kernel's count of the microseconds for which this thread has been runnable, and not run. */
static double queued(void)
{
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	double ran, delay;

	check(file && fscanf(file, "%lf %lf", &ran, &delay) == 2 && !fclose(file));
	return delay / 1000;
}

static FRAME void *spin(void *unused)
{
	BURN(600);
	return unused;
}

/* Its waits are so long that they are all walked, however often the spinners take turns. */
static FRAME void nap(void)
{
	for (int i = 0; i < rounds; i++)
		usleep(25000);
}

static void crowded(void)
{
	double before;

	for (int i = 0; i < 4; i++)
		start(spin);
	check(nice(10) != -1); /* or it would mostly take the CPU as it wakes */
	before = queued();
	nap();
	printf("%.0f\n", queued() - before);
}

/* Each round: the holder takes the lock, lets the victim run into it, and gives it up. */
static FRAME void hold(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	if (mutex == &contended)
		tell(there);
	usleep(PAUSE);
	pthread_mutex_unlock(mutex);
}

static FRAME void *holder(void *unused)
{
	for (int i = 0; i < rounds; i++) {
		hold(&contended);
		hear(back);
	}
	return unused;
}

static FRAME void *twin(void *unused)
{
	for (int i = 0; i < rounds; i++)
		hold(&spare);
	return unused;
}

static FRAME void take_mutex(void)
{
	pthread_mutex_lock(&contended);
	pthread_mutex_unlock(&contended);
}

static FRAME void *idler(void *unused)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t work = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&mutex);
	pthread_cond_wait(&work, &mutex);
	return unused;
}

static void mutex(void)
{
	for (int i = 0; i < POOL; i++)
		start(idler);
	start(holder);
	start(twin);
	for (int i = 0; i < rounds; i++) {
		hear(there);
		take_mutex();
		tell(back);
	}
}

static FRAME void hold_file(int fd)
{
	check(!flock(fd, LOCK_EX));
	tell(there);
	usleep(PAUSE);
	check(!flock(fd, LOCK_UN));
}

static FRAME void take_file(int fd)
{
	check(!flock(fd, LOCK_EX) && !flock(fd, LOCK_UN));
}

static FRAME void produce(const int ends[2])
{
	usleep(PAUSE);
	tell(ends);
}

static FRAME void from_pipe(void)
{
	hear(there);
}

static FRAME void from_socket(const int ends[2])
{
	hear(ends);
}

static FRAME void in_poll(void)
{
	check(poll(&(struct pollfd){ .fd = back[0], .events = POLLPRI }, 1, PAUSE / 1000) >= 0);
}

static FRAME void in_sleep(void)
{
	usleep(PAUSE);
}

static FRAME void in_stop(void)
{
	raise(SIGSTOP);
}

static FRAME void for_child(pid_t child, int options)
{
	check(waitpid(child, NULL, options) == child);
}

static void connect_loopback(int ends[2])
{
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	ends[1] = socket(AF_INET, SOCK_STREAM, 0);
	check(!bind(listener, (void *)&at, sizeof(at)) && !listen(listener, 1) &&
	      !getsockname(listener, (void *)&at, &(socklen_t){ sizeof(at) }) &&
	      !connect(ends[1], (void *)&at, sizeof(at)));
	ends[0] = accept(listener, NULL, NULL);
}

/* The child, whose name is "other", ends each of the parent's waits but for those on a timer. */
static void kinds(void)
{
	int connection[2], fd;
	pid_t child;

	connect_loopback(connection);
	child = fork();
	fd = open("/proc/self/exe", O_RDONLY);
	check(child >= 0 && fd >= 0 && (child || !pthread_setname_np(pthread_self(), "other")));
	for (int i = 0; !child && i < rounds; i++) {
		hold_file(fd);
		hear(back);
		produce(there);
		produce(connection);
		hear(back);
	}
	for (int i = 0; child && i < rounds; i++) {
		hear(there);
		take_file(fd);
		tell(back);
		from_pipe();
		from_socket(connection);
		in_poll();
		in_sleep();
		tell(back);
	}
	if (!child) {
		in_stop();
		usleep(5 * PAUSE);
		return;
	}
	for_child(child, WUNTRACED);
	usleep(5 * PAUSE);
	kill(child, SIGCONT);
	for_child(child, 0);
}

static FRAME void shorter(void)
{
	usleep(rounds * 1000);
}

static FRAME void longer(void)
{
	usleep(3 * rounds * 1000);
}

static FRAME void *member(void *unused)
{
	for (int i = 0; i < 4000 / (4 * rounds); i++) {
		shorter();
		longer();
	}
	return unused;
}

/* For 4 s, so many threads sleep for NUMBER ms and for three times that. */
static void herd(int count)
{
	pthread_t threads[count];

	for (int i = 0; i < count; i++)
		threads[i] = start(member);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

FRAME int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";

	rounds = (int)seconds_from(argc, argv, 2);
	check(!pipe(there) && !pipe(back));
	if (!strcmp(name, "crowded"))
		crowded();
	else if (!strcmp(name, "mutex"))
		mutex();
	else if (!strcmp(name, "herd"))
		herd((int)seconds_from(argc, argv, 3));
	else
		kinds();
	return 0;
}
