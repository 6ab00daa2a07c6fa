/*
 * stackid OBJECT PROGRAM CGROUP HERTZ: runs one of the baseline programs. Prints a line when it has
 * begun, and the number of samples once its standard input ends.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "host/cpus.h"
#include "host/event.h"

static struct error *attach(int program, uint64_t hertz)
{
	autovec u32_vec cpus = { 0 };
	struct event event;

	TRY(event_parse(&event, DEFAULT_EVENT, hertz, 0));
	TRY(cpus_select(&(u32_vec){ 0 }, NULL, &cpus));
	vec_each(cpu, &cpus) {
		int fd;

		TRY(event_open(&event, *cpu, &fd));
		if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) ||
		    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
			return error_os(errno, "attach the baseline");
	}
	return NULL;
}

static struct error *run(const char *path, const char *name, const char *cgroup_path,
			 uint64_t hertz)
{
	struct bpf_object *object = bpf_object__open(path);
	int cgroup = open(cgroup_path, O_RDONLY), zero = 0;
	struct bpf_program *each;
	unsigned long long samples;

	if (!object)
		return error_os(errno, "open %s", path);
	bpf_object__for_each_program(each, object) {
		bpf_program__set_autoload(each, !strcmp(bpf_program__name(each), name));
	}
	if (bpf_object__load(object) ||
	    bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "cgroup"), &zero, &cgroup,
				BPF_ANY))
		return error_os(errno, "load %s", path);
	TRY(attach(bpf_program__fd(bpf_object__find_program_by_name(object, name)), hertz));
	puts("sampling");
	fflush(stdout);
	getchar();
	if (bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &zero, &samples))
		return error_os(errno, "read the baseline's count");
	printf("%llu\n", samples);
	return NULL;
}

int main(int argc, char **argv)
{
	struct error *error = argc == 5 ?
				      run(argv[1], argv[2], argv[3], strtoull(argv[4], NULL, 10)) :
				      error_usage("usage: stackid OBJECT PROGRAM CGROUP HERTZ");

	if (error)
		fprintf(stderr, "%s\n", error->message);
	return !!error;
}
