/*
 * library_host large|small-stack|fork PID: a program that is hard on libstacktally. It records PID,
 * and prints each stack's count and functions.
 * library_host forks COUNT: forks while a thread uses the library, and each child uses it too.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stacktally.h>

#define SMALL_STACK 32768

static int print(const struct stacktally_sample *sample, void *context)
{
	size_t depth = 0;

	while (stacktally_sample_frame(sample, depth))
		depth++;
	printf("%s", stacktally_sample_label(sample, "process"));
	while (depth--)
		printf(";%s", stacktally_frame_function(stacktally_sample_frame(sample, depth)));
	printf(" %llu\n", (unsigned long long)stacktally_sample_count(sample));
	return 0;
}

static void check(struct stacktally_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", stacktally_error_message(error));
	exit(1);
}

static void symbolize(void)
{
	struct stacktally_profile *profile;

	check(stacktally_symbolize("/proc/self/exe", (uint64_t[]){ 0x1000 }, 1, &profile));
	stacktally_profile_free(profile);
}

static void *symbolize_while(void *wanted)
{
	while (*(volatile long *)wanted)
		symbolize();
	return NULL;
}

static int fork_often(long count)
{
	pthread_t thread;
	int status = 0;

	if (pthread_create(&thread, NULL, symbolize_while, &count))
		return 1;
	for (; count; count--) {
		pid_t child = fork();

		if (!child) {
			symbolize();
			_exit(0);
		}
		if (child < 0 || waitpid(child, &status, 0) != child || status)
			exit(1);
	}
	return pthread_join(thread, NULL);
}

static void *use_library(void *pid)
{
	struct stacktally_profile *profile;

	symbolize();
	check(stacktally_record((int)strtol(pid, NULL, 10), NULL, 999, 600000, &profile));
	for (size_t i = 0; stacktally_profile_warning(profile, i); i++)
		fprintf(stderr, "%s\n", stacktally_profile_warning(profile, i));
	check(stacktally_walk(profile, print, NULL));
	check(stacktally_write(profile, "/dev/null", "html"));
	stacktally_profile_free(profile);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pid_t child = 0;

	if (argc != 3 || pthread_attr_init(&attributes))
		return 2;
	if (!strcmp(argv[1], "forks"))
		return fork_often(strtol(argv[2], NULL, 10));
	if (!strcmp(argv[1], "large") &&
	    mmap(NULL, 6UL << 30, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
		return 1;
	if ((!strcmp(argv[1], "small-stack") &&
	     pthread_attr_setstacksize(&attributes, SMALL_STACK)) ||
	    pthread_create(&thread, &attributes, use_library, argv[2]))
		return 1;
	/* It forks at a line on its input, and the child lives until that closes. */
	if (!strcmp(argv[1], "fork") && getchar() == '\n' && !(child = fork()))
		_exit(close(STDOUT_FILENO) || close(STDERR_FILENO) || getchar() != EOF);
	return child < 0 || pthread_join(thread, NULL) || getpriority(PRIO_PROCESS, 0);
}
