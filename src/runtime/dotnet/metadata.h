/* The tables and heaps of ECMA-335, as an assembly and its portable PDB have them. */
#pragma once

#include "base/buffer.h"
#include "runtime/memory.h"

enum metadata_table {
	METADATA_MODULE,
	METADATA_TYPE_REF,
	METADATA_TYPE,
	METADATA_METHOD = 0x06,
	METADATA_NESTING = 0x29,
	METADATA_GENERIC_PARAMETER,
	METADATA_DOCUMENT = 0x30,
	METADATA_LINES,
	METADATA_TABLES = 64,
};

/* The columns that are read. */
enum {
	MODULE_NAME = 1,
	TYPE_REF_SCOPE = 0,
	TYPE_NAME, /* these two in both tables of types */
	TYPE_NAMESPACE,
	TYPE_METHODS = 5,
	METHOD_NAME = 3,
	METHOD_SIGNATURE,
	NESTING_INNER = 0,
	NESTING_OUTER,
	PARAMETER_NUMBER = 0,
	PARAMETER_OWNER = 2,
	PARAMETER_NAME,
	DOCUMENT_NAME = 0,
	LINES_DOCUMENT = 0,
	LINES_POINTS,
};

#define METADATA_COLUMNS 9

struct metadata {
	/* It is in the process, unless it has a @copy, in which its addresses are offsets. */
	struct memory_cache *cache;
	struct cursor copy;
	uint64_t strings, blobs;
	struct {
		uint64_t start;
		uint32_t rows;
		uint8_t offsets[METADATA_COLUMNS + 1], row_bytes;
	} tables[METADATA_TABLES];
};

/* Expects the cache or the copy. False unless the metadata that begins at @root makes sense. */
must_check bool metadata_open(struct metadata *metadata, uint64_t root);
/* Rows count from 1. It is 0 if there is none. */
uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
		       unsigned int column);
/* Of a table that is sorted by @column: the last row that has at most @value there, or 0. */
uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table,
			 unsigned int column, uint32_t value);
/* Both put it at @to, cut to fit. What cannot be read is empty. */
char *metadata_string(const struct metadata *metadata, uint32_t index, char *to, size_t size);
struct cursor metadata_blob(const struct metadata *metadata, uint32_t index, void *to, size_t size);

/* The compressed integers of blobs. */
uint32_t blob_unsigned(struct cursor *blob);
int32_t blob_signed(struct cursor *blob);
