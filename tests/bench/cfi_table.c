/* Compiles a binary's .eh_frame to an unwind table, as the parser does, and prints its bytes. */
#include <fcntl.h>
#include <stdio.h>

#include "binary/image.h"
#include "unwind/cfi.h"

int main(int argc, char **argv)
{
	scoped(image_close) struct image image = { 0 };
	scoped(builder_free) struct unwind_builder builder = { 0 };
	autovec struct buffer table = { 0 };

	if (argc != 2 || !image_open(&image, open(argv[1], O_RDONLY | O_CLOEXEC))) {
		fprintf(stderr, "cfi_table has no ELF file to read; name one\n");
		return 2;
	}
	builder_init(&builder, &image.code);
	if (cfi_compile(&builder, image_section(&image, ".eh_frame"), CFI_EH_FRAME) ||
	    !builder_emit(&builder, &table)) {
		fprintf(stderr, "%s: its unwind data is corrupt; name another file\n", argv[1]);
		return 1;
	}
	printf("%zu\n", table.len);
	return 0;
}
