#include "binary/closures.h"

#define MARK "<lambda("
#define MAX_VISITS 2000
#define MAX_DEPTH 32

struct walk {
	Dwarf_Die found[MAX_CLOSURES];
	size_t count;
	int visits;
	bool broad; /* also through bases, members and arguments; each closure counts once */
};

bool is_closure(Dwarf_Die *type, Dwarf_Die *call)
{
	const char *name = die_string(type, DW_AT_name);
	int tag = dwarf_tag(type);
	bool found = false;
	Dwarf_Die member;

	if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) ||
	    (name && !starts_with(name, MARK)))
		return false;
	*call = *type;
	die_each_child(member, type) {
		name = die_string(&member, DW_AT_name);
		if (name && starts_with(name, "operator()")) {
			*call = member;
			return true;
		}
		found |= name && strstr(name, "<lambda>"); /* its constructor or destructor */
	}
	return found;
}

static void add_closure(struct walk *walk, const Dwarf_Die *type)
{
	for (size_t i = 0; walk->broad && i < MIN(walk->count, MAX_CLOSURES); i++)
		if (walk->found[i].addr == type->addr)
			return;
	if (walk->count < MAX_CLOSURES)
		walk->found[walk->count] = *type;
	walk->count++;
}

static void walk_parts(struct walk *walk, Dwarf_Die *die, int depth);
static void walk_signature(struct walk *walk, Dwarf_Die *type, int depth);

static void walk_type_of(struct walk *walk, Dwarf_Die die, int depth)
{
	Dwarf_Die call;
	const char *name;

	/* Through pointers, qualifiers and typedefs. */
	do {
		if (++walk->visits > MAX_VISITS || !die_follow(&die, DW_AT_type))
			return;
		if (dwarf_tag(&die) == DW_TAG_subroutine_type) {
			walk_signature(walk, &die, depth + 1);
			return;
		}
	} while (dwarf_hasattr(&die, DW_AT_type));
	name = die_string(&die, DW_AT_name);
	if (is_closure(&die, &call))
		add_closure(walk, &die);
	else if (name && strstr(name, MARK))
		walk_parts(walk, &die, depth + 1);
}

static bool too_deep(struct walk *walk, int depth)
{
	if (depth > MAX_DEPTH)
		walk->visits = MAX_VISITS + 1;
	return depth > MAX_DEPTH;
}

/* In the order of its spelling: the result, a member's class as "this", and the parameters. */
static void walk_signature(struct walk *walk, Dwarf_Die *type, int depth)
{
	Dwarf_Die parameter;

	if (too_deep(walk, depth))
		return;
	walk_type_of(walk, *type, depth);
	die_each_child(parameter, type)
		walk_type_of(walk, parameter, depth);
}

static void walk_parts(struct walk *walk, Dwarf_Die *die, int depth)
{
	Dwarf_Die part;

	if (too_deep(walk, depth))
		return;
	die_each_child(part, die) {
		int tag = dwarf_tag(&part);

		if (tag == DW_TAG_GNU_template_parameter_pack ||
		    (walk->broad && tag == DW_TAG_GNU_formal_parameter_pack))
			walk_parts(walk, &part, depth + 1);
		else if (tag == DW_TAG_template_type_parameter ||
			 (walk->broad && (tag == DW_TAG_inheritance || tag == DW_TAG_member ||
					  tag == DW_TAG_formal_parameter)))
			walk_type_of(walk, part, depth);
	}
}

/* The start of the template argument that @name[@at] is in, or 0 if its brackets mislead. */
static size_t argument_start(const char *name, size_t at)
{
	size_t start = at;

	for (int depth = 0; start; start--) {
		char before = name[start - 1];

		if (!depth && strchr("<(,", before))
			break;
		depth += !!strchr(">)", before) - !!strchr("<(", before);
	}
	for (const char *word = name + (start > 8 ? start - 9 : 0);
	     (word = strstr(word, "operator")) && word < name + at; word++)
		if (strchr("<>-,", word[strlen("operator")]))
			return 0;
	start += strspn(name + start, " ");
	return starts_with(name + start, "const ") ? start + strlen("const ") : start;
}

/* Past the ")>" that ends the lambda at @name[@at], or 0. */
static size_t mention_end(const char *name, size_t at)
{
	int depth = 1;

	for (at += strlen(MARK); name[at] && depth; at++)
		depth += (name[at] == '(') - (name[at] == ')');
	return name[at] == '>' ? at + 1 : 0;
}

static bool find_mentions(const char *name, struct closure_mentions *mentions)
{
	size_t from = 0;

	for (const char *mark; (mark = strstr(name + from, MARK));) {
		size_t own = mark - name, start = argument_start(name, own);

		from = mention_end(name, own);
		/* A lambda among the scopes of another is part of that one's name. */
		while (mentions->len && mentions->at[mentions->len - 1].end > start)
			mentions->len--;
		if (!start || !from || mentions->len == MAX_CLOSURES)
			return false;
		mentions->at[mentions->len++] =
			(struct closure_mention){ .start = start, .end = from, .own = own };
	}
	return true;
}

static bool all_alike(const char *name, const struct closure_mentions *mentions)
{
	const struct closure_mention *first = mentions->at;

	for (const struct closure_mention *at = first; at < first + mentions->len; at++)
		if (at->end - at->start != first->end - first->start ||
		    memcmp(name + at->start, name + first->start, at->end - at->start) != 0)
			return false;
	return true;
}

void closures_find(Dwarf_Die *die, const char *name, struct closure_mentions *mentions)
{
	struct walk walk = { 0 };

	mentions->len = 0;
	if (!find_mentions(name, mentions))
		mentions->len = 0;
	if (!mentions->len)
		return;
	walk_parts(&walk, die, 0);
	/* g++ leaves out some parameters, such as a tuple's. Then one lambda alone is still
	 * certain. */
	if (walk.count != mentions->len) {
		walk = (struct walk){ .broad = true };
		walk_parts(&walk, die, 0);
		if (walk.count != 1 || !all_alike(name, mentions))
			return;
	}
	for (size_t i = 0; i < mentions->len && walk.visits <= MAX_VISITS; i++) {
		mentions->at[i].type = walk.found[walk.broad ? 0 : i];
		mentions->at[i].known = true;
	}
}
