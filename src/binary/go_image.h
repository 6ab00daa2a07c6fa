/* Finds Go's function table in an ELF file. */
#pragma once

#include "binary/image.h"
#include "unwind/golang.h"

bool image_is_go(struct image *image);
/* False if @image is not a Go program. */
must_check bool go_find_table(struct image *image, struct go_table *table);
/* The address of the runtime's moduledata, or 0. */
uint64_t go_find_module(struct image *image, const struct go_table *table);
/* The pointer that @place holds once the program is loaded at its own addresses. */
uint64_t go_pointer_at(struct image *image, uint64_t place);
