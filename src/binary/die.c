#include "binary/die.h"

#define MAX_HOPS 16

bool attribute_offset(Dwarf_Attribute attribute, size_t size, uint64_t *offset)
{
	attribute.code = DW_AT_const_value;
	attribute.form = size == 8 ? DW_FORM_data8 : DW_FORM_data4;
	return !dwarf_formudata(&attribute, offset);
}

bool die_follow(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute link;
	Dwarf_Die target;
	uint64_t offset;
	bool found;

	if (!dwarf_attr(die, name, &link))
		return false;
	if (link.form == DW_FORM_ref_sup4 || link.form == DW_FORM_ref_sup8)
		found = attribute_offset(link, link.form == DW_FORM_ref_sup8 ? 8 : 4, &offset) &&
			dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(link.cu)), offset, &target);
	else
		found = dwarf_formref_die(&link, &target);
	if (found)
		*die = target;
	return found;
}

static bool hop(Dwarf_Die *die)
{
	return die_follow(die, DW_AT_abstract_origin) || die_follow(die, DW_AT_specification);
}

void die_to_declaration(Dwarf_Die *die)
{
	for (int hops = 0; hops < MAX_HOPS; hops++)
		if (!hop(die))
			return;
}

static bool inherited(Dwarf_Die die, unsigned int name, Dwarf_Attribute *attribute)
{
	for (int hops = 0; !dwarf_attr(&die, name, attribute); hops++)
		if (hops == MAX_HOPS || !hop(&die))
			return false;
	return true;
}

const char *die_string(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return inherited(*die, name, &attribute) ? dwarf_formstring(&attribute) : NULL;
}

uint64_t die_number(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return inherited(*die, name, &attribute) && !dwarf_formudata(&attribute, &value) ? value :
											   0;
}
