/* switches OBJECT: attaches all its programs, prints a line, and waits for its standard input. */
#include <bpf/libbpf.h>
#include <stdio.h>

#include "base/error.h"

static struct error *run(const char *path)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *each;

	if (!object || bpf_object__load(object))
		return error_os(errno, "load %s", path);
	bpf_object__for_each_program(each, object) {
		if (!bpf_program__attach(each))
			return error_os(errno, "attach %s", bpf_program__name(each));
	}
	puts("attached");
	fflush(stdout);
	getchar();
	return NULL;
}

int main(int argc, char **argv)
{
	struct error *error = argc == 2 ? run(argv[1]) : error_usage("usage: switches OBJECT");

	if (error)
		fprintf(stderr, "%s\n", error->message);
	return !!error;
}
