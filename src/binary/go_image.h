/* Finds Go's function table in an ELF file. */
#pragma once

#include "binary/image.h"
#include "unwind/golang.h"

/* False if @image is not a Go program. */
must_check bool go_find_table(struct image *image, struct go_table *table);
