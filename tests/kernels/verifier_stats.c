/*
 * A library to preload into stacktally. For each BPF program that loads, it adds a line to the file
 * $VERIFIER_STATS: the name, the instructions that the verifier processed, the stack of each of its
 * functions, and each call as CALLER>CALLEE. Functions are numbered in the order of their code.
 */
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOG_STATS 4
#define MAX_PROGRAMS 64

static char logs[MAX_PROGRAMS][1 << 20];

static bool is_call(const struct bpf_insn *code)
{
	return code->code == (BPF_JMP | BPF_CALL) && code->src_reg == BPF_PSEUDO_CALL;
}

/* How far below the frame pointer it reaches. @copies has a bit for each register that holds that.
 */
static int stack_reach(const struct bpf_insn *code, unsigned int *copies)
{
	bool was_copy = *copies >> code->dst_reg & 1;
	int class = BPF_CLASS(code->code);

	if (class == BPF_ST || class == BPF_STX)
		return code->dst_reg == BPF_REG_10 ? -code->off : 0;
	if (class == BPF_JMP || class == BPF_JMP32)
		return 0;
	*copies &= ~(1U << code->dst_reg);
	if (code->code == (BPF_ALU64 | BPF_MOV | BPF_X) && code->src_reg == BPF_REG_10)
		*copies |= 1U << code->dst_reg;
	return was_copy && code->code == (BPF_ALU64 | BPF_ADD) ? -code->imm : 0;
}

/* The verifier's own list of stacks leaves out the functions that it has found to be dead. */
static void print_functions(FILE *out, const struct bpf_insn *code, int count)
{
	int *function = calloc(count + 1, sizeof(*function)), stack = 0;
	unsigned int copies = 0;

	if (!function)
		abort();
	function[count] = 1;
	for (int i = 0; i < count; i++)
		if (is_call(&code[i]))
			function[i + 1 + code[i].imm] = 1;
	for (int i = 0; i < count; i++) {
		int reach = stack_reach(&code[i], &copies);

		stack = reach > stack ? reach : stack;
		if (function[i + 1]) {
			fprintf(out, "%c%d", function[i] ? '+' : ' ', stack);
			stack = 0;
		}
		function[i + 1] += function[i];
	}
	for (int i = 0; i < count; i++)
		if (is_call(&code[i]))
			fprintf(out, " %d>%d", function[i], function[i + 1 + code[i].imm]);
	free(function);
}

int bpf_object__load_skeleton(struct bpf_object_skeleton *s)
{
	__typeof__(bpf_object__load_skeleton) *load = dlsym(RTLD_NEXT, __func__);
	FILE *out = fopen(getenv("VERIFIER_STATS"), "ae");
	int code;

	if (!out || s->prog_cnt > MAX_PROGRAMS)
		abort();
	for (int i = 0; i < s->prog_cnt; i++)
		if (bpf_program__set_log_level(*s->progs[i].prog, LOG_STATS) ||
		    bpf_program__set_log_buf(*s->progs[i].prog, logs[i], sizeof(logs[i])))
			abort();
	code = load(s);
	for (int i = 0; i < s->prog_cnt; i++) {
		const struct bpf_program *program = *s->progs[i].prog;
		const char *processed = strstr(logs[i], "processed ");

		if (code)
			fputs(logs[i], stderr);
		if (code || !bpf_program__autoload(program))
			continue;
		if (!processed)
			abort();
		fprintf(out, "%s %ld", bpf_program__name(program),
			strtol(processed + strlen("processed "), NULL, 10));
		print_functions(out, bpf_program__insns(program),
				(int)bpf_program__insn_cnt(program));
		fputc('\n', out);
	}
	if (fclose(out))
		abort();
	return code;
}
