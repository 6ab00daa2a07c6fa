#include "unit.h"

#include <bpf/btf.h>
#include <stdio.h>

#include "program/kernel_types.h"

static void assert_same_layout(const struct btf *a, uint32_t in_a, const struct btf *b,
			       uint32_t in_b)
{
	const struct btf_type *x = btf__type_by_id(a, btf__resolve_type(a, in_a));
	const struct btf_type *y = btf__type_by_id(b, btf__resolve_type(b, in_b));

	assert_int_equal(x->info, y->info);
	assert_int_equal(btf__resolve_size(a, in_a), btf__resolve_size(b, in_b));
	if (btf_is_array(x))
		assert_same_layout(a, btf_array(x)->type, b, btf_array(y)->type);
	for (uint32_t i = 0; btf_is_composite(x) && i < btf_vlen(x); i++) {
		const struct btf_member *ours = btf_members(x) + i, *theirs = btf_members(y) + i;

		assert_string_equal(btf__name_by_offset(a, ours->name_off),
				    btf__name_by_offset(b, theirs->name_off));
		assert_int_equal(ours->offset, theirs->offset);
		assert_same_layout(a, ours->type, b, theirs->type);
	}
}

TEST(extract_keeps_the_layouts_that_are_named_and_no_others)
{
	struct btf *kernel = btf__load_vmlinux_btf(), *program = btf__new_empty(), *extract;
	autoclose int fd = -1;
	char path[32];

	if (!kernel) {
		btf__free(program);
		skip();
	}
	assert_true(btf__add_struct(program, "task_struct___old", 0) > 0);
	assert_true(btf__add_struct(program, "in_no_kernel", 0) > 0);
	assert_true(btf__add_enum(program, "bpf_func_id", 4) > 0);
	fd = kernel_types_of_host(program);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	extract = btf__parse_raw(path);
	assert_non_null(extract);
	assert_same_layout(kernel, btf__find_by_name_kind(kernel, "task_struct", BTF_KIND_STRUCT),
			   extract,
			   btf__find_by_name_kind(extract, "task_struct", BTF_KIND_STRUCT));
	assert_true(btf__find_by_name(extract, "bpf_func_id") > 0);
	assert_true(btf__find_by_name(extract, "mm_struct") < 0);
	btf__free(extract);
	btf__free(program);
	btf__free(kernel);
}

RUN_TESTS(T(extract_keeps_the_layouts_that_are_named_and_no_others))
