#include "program/kernel_types.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dict.h"
#include "base/io.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define MODULE_TYPES "/sys/kernel/btf/btrfs" /* the only module whose types the program reads */

struct extract {
	const struct btf *from;
	struct btf *to;
	struct dict numbers; /* of the old ids, in the order of the new ones */
};

static void drop_btf(struct btf **btf)
{
	btf__free(*btf);
}

/* NULL for a type that no relocation can start from. */
static const char *root_name(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	return type->name_off && (btf_is_composite(type) || btf_is_any_enum(type) ||
				  btf_is_typedef(type)) ?
		       btf__name_by_offset(btf, type->name_off) :
		       NULL;
}

/* Without the suffix that tells one kernel's variant from another's. */
static size_t stem_length(const char *name)
{
	const char *suffix = strstr(name, "___");

	return suffix ? (size_t)(suffix - name) : strlen(name);
}

static void renumber(struct extract *extract, __u32 *id)
{
	if (*id)
		*id = dict_add(&extract->numbers, id, sizeof(*id)) + 1;
}

static bool copy_type(struct extract *extract, uint32_t old)
{
	const struct btf_type *original = btf__type_by_id(extract->from, old);
	int id = original ? btf__add_type(extract->to, extract->from, original) : -1;
	struct btf_type *type;

	if (id < 0)
		return false;
	type = (struct btf_type *)btf__type_by_id(extract->to, id);
	if (btf_is_ptr(type)) {
		type->type = 0;
	} else if (btf_is_mod(type) || btf_is_typedef(type)) {
		renumber(extract, &type->type);
	} else if (btf_is_array(type)) {
		renumber(extract, &btf_array(type)->type);
		renumber(extract, &btf_array(type)->index_type);
	} else if (btf_is_composite(type)) {
		for (uint32_t i = 0; i < btf_vlen(type); i++)
			renumber(extract, &btf_members(type)[i].type);
	} else if (btf_is_func_proto(type)) {
		return false;
	}
	return true;
}

int kernel_types_extract(const struct btf *kernel, const struct btf *program)
{
	scoped(drop_btf) struct btf *to = btf__new_empty();
	scoped(dict_free) struct dict wanted = { 0 };
	struct extract extract = { .from = kernel, .to = to };
	const void *bytes;
	const char *name;
	bool whole = to;
	__u32 size;

	for (uint32_t id = 1; id < btf__type_cnt(program); id++)
		if ((name = root_name(program, id)))
			dict_add(&wanted, name, stem_length(name));
	for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count; id++)
		if ((name = root_name(kernel, id)) &&
		    dict_find(&wanted, name, stem_length(name)) != DICT_NONE)
			dict_add(&extract.numbers, &id, sizeof(id));
	for (uint32_t i = 0; whole && i < dict_count(&extract.numbers); i++)
		whole = copy_type(&extract, *(const uint32_t *)dict_key(&extract.numbers, i));
	whole &= !wanted.failed && !extract.numbers.failed;
	dict_free(&extract.numbers);
	bytes = whole ? btf__raw_data(to, &size) : NULL;
	return bytes ? memory_file(bytes, size) : -1;
}

/* A read gives only a page at a time, so mapping, where the kernel allows it, is twice as fast. */
static struct btf *parse_kernel_types(void)
{
	autoclose int fd = open(KERNEL_TYPES, O_RDONLY | O_CLOEXEC);
	struct stat status;
	void *bytes = fd < 0 || fstat(fd, &status) ?
			      MAP_FAILED :
			      mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	struct btf *types;

	if (bytes == MAP_FAILED)
		return btf__parse_raw(KERNEL_TYPES);
	types = btf__new(bytes, status.st_size);
	munmap(bytes, status.st_size);
	return types;
}

int kernel_types_of_host(const struct btf *program)
{
	scoped(drop_btf) struct btf *kernel = parse_kernel_types();
	scoped(drop_btf) struct btf *with_module = NULL;

	if (!kernel || !program)
		return -1;
	if (access(MODULE_TYPES, F_OK))
		return kernel_types_extract(kernel, program);
	with_module = btf__parse_raw_split(MODULE_TYPES, kernel);
	return with_module ? kernel_types_extract(with_module, program) : -1;
}
