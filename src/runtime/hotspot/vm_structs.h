/* The tables in which HotSpot describes its own types for debuggers. They are filled at its start.
 */
#pragma once

#include "base/dict.h"

struct vm_structs {
	struct dict values;  /* of "Type::member" its offset or address, and of "Type" its size */
	const char *missing; /* the first that was needed and is not there */
};

/* @members and @types are the addresses of gHotSpotVMStructs and gHotSpotVMTypes. */
must_check bool vm_structs_read(struct vm_structs *structs, int memory, uint64_t members,
				uint64_t types);
bool vm_structs_have(const struct vm_structs *structs, const char *name);
/* The value of the first of @names, which are separated by spaces, that is there; or 0. */
uint64_t vm_structs_need(struct vm_structs *structs, const char *names);
void vm_structs_free(struct vm_structs *structs);
