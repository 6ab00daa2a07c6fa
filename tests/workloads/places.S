/*
 * A library whose functions end in each way that matters to a probe on their returns. A label
 * NAME_N marks each return that a call of NAME can take, and NAME_0 where a probe on its entry may
 * move to. It needs the versions OLD and NEW.
 */
#define BEGIN(name) .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

.macro usdt name, semaphore, arguments, instruction=nop
\name:	\instruction
	.pushsection .note.stapsdt, "", @note
	.balign 4
	.long 8, 2f - 1f, 3
	.asciz "stapsdt"
1:	.quad \name, base, \semaphore
	.asciz "shop", "\name", "\arguments"
2:	.balign 4
	.popsection
.endm

	.text
/* An immediate holds the bytes of returns. */
BEGIN(twice)
	movl $0xc3c3c3c3, %eax
	testl %edi, %edi
twice_0: jz 1f
twice_1: ret
1:	incl %eax
twice_2: rep ret
END(twice)

BEGIN(tail)
tail_0:	jmp 1f
END(tail)

/* It has no symbol, as in a stripped file. */
1:	.cfi_startproc
tail_1:	ret
	.cfi_endproc

BEGIN(split)
	testl %edi, %edi
	jz split.cold
split_1: ret
END(split)

BEGIN(split.cold)
split_2: ret
END(split.cold)

BEGIN(falls)
	incl %edi
END(falls)

BEGIN(fallen_into)
falls_1: ret
END(fallen_into)

BEGIN(dies)
	call abort@plt
END(dies)

BEGIN(chooses)
	leaq 3f(%rip), %rdx
	movslq (%rdx, %rdi, 4), %rax
	addq %rdx, %rax
	jmp *%rax
chooses_1: ret
chooses_2: ret
END(chooses)
	.section .rodata
3:	.long chooses_1 - 3b, chooses_2 - 3b
	.text

BEGIN(framed)
framed_0: pushq %rbx
	.cfi_def_cfa_offset 16
	jmp *(%rsi, %rdi, 8)
	popq %rbx
	.cfi_def_cfa_offset 8
framed_1: ret
END(framed)

BEGIN(leaves)
	testl %edi, %edi
	jz 1f
leaves_1: ret
1:	jmp *%rsi
END(leaves)

BEGIN(imports)
	jmp free@plt
END(imports)

BEGIN(holds_data)
	ret
	.byte 0xc3, 0xc3
END(holds_data)

BEGIN(overlaps)
	jz 1f + 1
1:	movl $0xc3c3c3c3, %eax
	ret
END(overlaps)

BEGIN(retpoline)
	call 1f
	int3
1:	movq %rax, (%rsp)
	ret
END(retpoline)

BEGIN(guarded)
	endbr64
	movq %fs:0x28, %r11
	cmpq $0, (%rdi)
guarded_0: call abort@plt
END(guarded)

BEGIN(shuffles)
	leaq 7(%rdi), %r8
	xorl %esi, %esi
shuffles_0: jmp twice
END(shuffles)

BEGIN(loops)
	xorl %eax, %eax
1:	addl $1, %eax
	jnz 1b
	ret
END(loops)

BEGIN(stores)
	movq %rbx, -8(%rsp)
	jmp twice
END(stores)

BEGIN(grows)
	subq $8, %rsp
	call abort@plt
END(grows)

BEGIN(keeps)
	movq %rdi, %r12
	jmp twice
END(keeps)

BEGIN(resolver)
	leaq twice(%rip), %rax
	leaq tail(%rip), %rdx
	leaq 3b(%rip), %rcx
	cmovz %rdx, %rax
	ret
END(resolver)
	.type chosen, @gnu_indirect_function
	.set chosen, resolver

BEGIN(seeker)
	call dlsym@plt
	leaq twice(%rip), %rdx
	cmovz %rdx, %rax
	ret
END(seeker)
	.type sought, @gnu_indirect_function
	.set sought, seeker

	.globl old, new
BEGIN(old)
	ret
END(old)
BEGIN(new)
	usdt sale, sale_semaphore, "8@%rdi -4@-8(%rbp)"
	usdt refund, 0, ""
	usdt stale, 0, "", cld
	ret
END(new)
	.symver old, versioned@OLD
	.symver new, versioned@@NEW

	.section .stapsdt.base, "a"
base:	.byte 0
	.section .probes, "aw"
sale_semaphore: .short 0
	.section .note.GNU-stack, "", @progbits
