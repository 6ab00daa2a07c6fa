/*
 * libbpf searches all of the kernel's types, and then those of every module, for each type that the
 * BPF program names. That takes as long as the verifier. An extract spares it the search.
 */
#pragma once

struct btf;

/*
 * An anonymous BTF file with the types in @kernel that @program names and all that those embed, or
 * -1. Pointers lose their targets and types their numbers, so it serves no relocation by type id.
 */
int kernel_types_extract(const struct btf *kernel, const struct btf *program);
/* The same for the running kernel. */
int kernel_types_of_host(const struct btf *program);
