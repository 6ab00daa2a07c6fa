/* A main() that calls relay_main() from a frame which only its CFI can explain. */
#undef main
	.cfi_sections .debug_frame
	.text
	.globl main
	.type main, @function
main:
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 8(%rsp)
	/* CFA = *(rsp + 8) + 8 */
	.cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8
	call relay_main
	mov 8(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	.size main, . - main
	.section .note.GNU-stack, "", @progbits
