/*
 * A library to preload into stacktally. For each BPF program that takes stacks, it adds a line to
 * the file $LOADS/log: its name, its size, and its walkers. While that folder has a file that is
 * named after a runtime's row, a load with its walker fails, with the errno value in that file.
 * While it has the file "hold", every load waits.
 */
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/abi.h"

#define ROW_NAME(NAME, name) [RUNTIME_##NAME] = #name,

static const char *const rows[RUNTIME_KINDS] = { RUNTIMES(ROW_NAME) };

static FILE *open_in_folder(const char *name, const char *mode)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s", getenv("LOADS"), name);
	return fopen(path, mode);
}

static bool is_held(void)
{
	FILE *file = open_in_folder("hold", "re");

	return file && !fclose(file);
}

static int refusal_of(const char *row)
{
	FILE *file = open_in_folder(row, "re");
	char text[16];

	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file) || fclose(file))
		abort();
	return (int)strtol(text, NULL, 10);
}

static void log_program(const struct bpf_program *program, __u32 runtimes)
{
	FILE *log = open_in_folder("log", "ae");

	if (!log)
		abort();
	fprintf(log, "%s %zu", bpf_program__name(program), bpf_program__insn_cnt(program));
	for (int kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++)
		if (runtimes >> kind & 1)
			fprintf(log, " %s", rows[kind]);
	if (fputc('\n', log) < 0 || fclose(log))
		abort();
}

int bpf_object__load_skeleton(struct bpf_object_skeleton *s)
{
	__typeof__(bpf_object__load_skeleton) *load = dlsym(RTLD_NEXT, __func__);
	__u32 runtimes = 0;
	int code = 0;

	while (is_held())
		usleep(10000);
	for (int i = 0; i < s->map_cnt; i++)
		if (!strcmp(strrchr(s->maps[i].name, '.') ?: "", ".rodata") && s->maps[i].mmaped)
			runtimes = ((const struct bpf_settings *)*s->maps[i].mmaped)->runtimes;
	for (int kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS && !code; kind++)
		code = runtimes >> kind & 1 ? refusal_of(rows[kind]) : 0;
	if (code)
		return -(errno = code);
	code = load(s);
	for (int i = 0; runtimes && !code && i < s->prog_cnt; i++)
		if (bpf_program__autoload(*s->progs[i].prog) &&
		    !strstr(s->progs[i].name, "tally_to_"))
			log_program(*s->progs[i].prog, runtimes);
	return code;
}
