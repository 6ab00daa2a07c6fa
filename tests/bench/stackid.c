/*
 * stackid OBJECT CGROUP: runs the baseline program at the default rate. Prints a line when it has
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

static struct error *attach(int program)
{
	autovec u32_vec cpus = { 0 };
	struct event event;

	TRY(event_parse(&event, DEFAULT_EVENT, 0, 0));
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

static struct error *run(const char *path, const char *cgroup_path)
{
	struct bpf_object *object = bpf_object__open(path);
	int cgroup = open(cgroup_path, O_RDONLY), zero = 0;
	unsigned long long samples;

	if (!object || bpf_object__load(object) ||
	    bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "cgroup"), &zero, &cgroup,
				BPF_ANY))
		return error_os(errno, "load %s", path);
	TRY(attach(bpf_program__fd(bpf_object__next_program(object, NULL))));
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
	struct error *error =
		argc == 3 ? run(argv[1], argv[2]) : error_usage("usage: stackid OBJECT CGROUP");

	if (error)
		fprintf(stderr, "%s\n", error->message);
	return !!error;
}
