#include "probe/argument.h"

#include <ctype.h>
#include <elf.h>

#define ARM64_SP 31

static bool skip(const char **text, const char *word)
{
	bool found = starts_with(*text, word);

	*text += found ? strlen(word) : 0;
	return found;
}

static bool read_number(const char **text, int64_t *value)
{
	char *end;

	if (!isdigit((*text)[**text == '-']))
		return false;
	*value = (int64_t)strtoull(*text, &end, 0);
	*text = end;
	return true;
}

static bool read_x86_register(const char **text, uint32_t *offset)
{
	/* In the order of struct pt_regs. */
	static const char *const names[] = { "r15", "r14", "r13", "r12",      "bp", "bx",
					     "r11", "r10", "r9",  "r8",	      "ax", "cx",
					     "dx",  "si",  "di",  [19] = "sp" };
	size_t len = skip(text, "%") ? strcspn(*text, ",) ") : 0;
	char name[5] = "", *core = name;

	if (len < 2 || len >= sizeof(name))
		return false;
	memcpy(name, *text, len);
	*text += len;
	/* Each width starts at the lowest byte, except for %ah and its like, which match nothing.
	 */
	if (isdigit(name[1]))
		name[1 + strspn(name + 1, "0123456789")] = '\0';
	else if (name[len - 1] == 'l')
		name[len - 1] = len == 2 ? 'x' : '\0';
	else
		core += *name == 'r' || *name == 'e';
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		*offset = i * sizeof(uint64_t);
		if (names[i] && !strcmp(core, names[i]))
			return true;
	}
	return false;
}

/* $5, %eax or -8(%rbp) */
static bool read_x86(const char **text, struct point_argument *argument)
{
	argument->place = **text == '$' ? ARGUMENT_CONSTANT :
			  **text == '%' ? ARGUMENT_REGISTER :
					  ARGUMENT_MEMORY;
	if (skip(text, "$"))
		return read_number(text, &argument->value);
	if (argument->place == ARGUMENT_REGISTER)
		return read_x86_register(text, &argument->reg);
	read_number(text, &argument->value);
	return skip(text, "(") && read_x86_register(text, &argument->reg) && skip(text, ")");
}

static bool read_arm64_register(const char **text, uint32_t *offset)
{
	int64_t number = ARM64_SP;

	if (!skip(text, "sp") && !((skip(text, "x") || skip(text, "w")) &&
				   read_number(text, &number) && (uint64_t)number < ARM64_SP))
		return false;
	*offset = number * sizeof(uint64_t);
	return true;
}

/* 5, x0 or [sp, 16] */
static bool read_arm64(const char **text, struct point_argument *argument)
{
	argument->place = ARGUMENT_CONSTANT;
	skip(text, "#");
	if (read_number(text, &argument->value) || skip(text, "xzr") || skip(text, "wzr"))
		return true;
	argument->place = skip(text, "[") ? ARGUMENT_MEMORY : ARGUMENT_REGISTER;
	if (!read_arm64_register(text, &argument->reg))
		return false;
	if (argument->place == ARGUMENT_REGISTER)
		return true;
	if (skip(text, ",")) {
		*text += strspn(*text, " #");
		if (!read_number(text, &argument->value))
			return false;
	}
	return skip(text, "]");
}

struct point_argument argument_parse(const char *arguments, uint32_t number, uint16_t machine)
{
	struct point_argument argument = { 0 }, unknown = { 0 };
	const char *text = arguments;
	int64_t size = 0;

	/* A space after a comma is within an argument. */
	for (char last = ' '; number > 1 && *text; last = *text++)
		number -= *text == ' ' && last != ',';
	if (number != 1 || !read_number(&text, &size) || !skip(&text, "@") || !size || size < -8 ||
	    size > 8 || !powerof2(llabs(size)))
		return unknown;
	argument.size = llabs(size);
	argument.is_signed = size < 0;
	if (!(machine == EM_AARCH64 ? read_arm64 : read_x86)(&text, &argument))
		return unknown;
	return !*text || *text == ' ' ? argument : unknown;
}
