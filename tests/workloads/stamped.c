/*
 * stamped SECONDS: a pattern for many distinct programs. The tests write a number over the zeroes
 * in the function's name, and another frame size over 32760, so that the unwind tables differ too.
 */
#include "burn.h"

#ifndef FILLERS
#define FILLERS 3000
#endif
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

__asm__(".text\n"
	".macro filler\n"
	"filler_with_a_name_of_some_length_\\@: .cfi_startproc\n"
	".type filler_with_a_name_of_some_length_\\@, @function\n"
	"push %rbx; .cfi_def_cfa_offset 16; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc\n"
	".endm\n"
	".rept " TEXT_OF(
		FILLERS) "; filler; .endr\n"
			 ".cfi_startproc; nop; .cfi_def_cfa_offset 32760; nop; .cfi_endproc\n");

static FRAME void stamp_00000(double seconds)
{
	BURN(seconds);
}

FRAME int main(int argc, char **argv)
{
	stamp_00000(seconds_from(argc, argv, 1));
	return 0;
}
