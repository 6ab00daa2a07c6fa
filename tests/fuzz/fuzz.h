/* The fuzz targets. One program holds them all, and FUZZ_TARGET chooses. seeds.py makes inputs. */
#pragma once

#include <assert.h>

#include "base/buffer.h"
#include "base/error.h"

typedef void target_fn(struct cursor input);

target_fn fuzz_cfi, fuzz_gopclntab, fuzz_code, fuzz_walk;
target_fn fuzz_elf, fuzz_index, fuzz_points, fuzz_points_answer, fuzz_mangled, fuzz_go_lines;
target_fn fuzz_profile, fuzz_answer, fuzz_wire;
target_fn fuzz_perf_map, fuzz_jitdump, fuzz_jvm, fuzz_v8;
target_fn fuzz_beam;
target_fn fuzz_function, fuzz_kallsyms;
target_fn fuzz_config, fuzz_services;
target_fn fuzz_dotnet;

/* An anonymous file with the rest of @input, and a path that opens it. */
struct fuzz_file {
	int fd;
	char path[32];
};

struct fuzz_file fuzz_file_of(struct cursor input);
void fuzz_file_close(struct fuzz_file *file);
/* Frees @error, which may be NULL, and says whether there was one. */
bool fuzz_failed(struct error *error);
/* What the stand-in for the worker answers to JOB_LOAD and to any other job. Empty fails them. */
void fuzz_set_answers(struct cursor load, struct cursor other);
