#include "format/perf_script_line.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define BLANKS " \t"
#define INLINED "(inlined)"
#define MAX_WORDS 24 /* a comm has at most 8 */
#define MAX_COMM 15
#define MICROSECONDS 6	/* digits; perf prints these, or nanoseconds */
#define PERIOD_WIDTH 10 /* perf pads a period to this, and an id to less */

static struct token between(const char *start, const char *end)
{
	while (end > start && isblank((unsigned char)end[-1]))
		end--;
	return (struct token){ start, end - start };
}

static const char *end_of(struct token token)
{
	return token.at + token.len;
}

static bool is_number(struct token word)
{
	return word.len && strspn(word.at, DIGITS) >= word.len;
}

static bool is_time(struct token word)
{
	size_t whole = strspn(word.at, DIGITS);

	return whole && word.at[whole] == '.' &&
	       whole + strspn(word.at + whole + 1, DIGITS) + 2 == word.len &&
	       end_of(word)[-1] == ':';
}

static bool is_cpu(struct token word)
{
	return *word.at == '[' && strspn(word.at + 1, "-" DIGITS) + 2 == word.len &&
	       end_of(word)[-1] == ']';
}

static bool is_id(struct token word)
{
	return strspn(word.at, "-/" DIGITS) == word.len && isdigit((unsigned char)end_of(word)[-1]);
}

static bool is_event(struct token word)
{
	return end_of(word)[-1] == ':' && *word.at != '[' &&
	       strspn(word.at, ".:" DIGITS) < word.len;
}

/* In @shape a 0 stands for any digit. */
static bool begins_like(struct token word, const char *shape)
{
	for (size_t i = 0; shape[i]; i++)
		if (i == word.len || (shape[i] == '0' ? !isdigit((unsigned char)word.at[i]) :
							word.at[i] != shape[i]))
			return false;
	return true;
}

/* The two words of -F +tod are too long for a comm. */
static bool is_time_of_day(const struct token *words)
{
	return begins_like(words[0], "0000-00-00") && begins_like(words[1], "00:00:00");
}

/* Reads the first @count words from the right, and says whether they had an id. */
static bool take_task(const struct token *words, size_t count, struct script_header *header)
{
	bool has_id;

	/* -F +misc adds the CPU's mode. */
	count -= count > 1 && strspn(words[count - 1].at, "KUHGg") == words[count - 1].len &&
		 (is_cpu(words[count - 2]) || (count > 2 && is_id(words[count - 2])));
	count -= count && is_cpu(words[count - 1]);
	has_id = count && is_id(words[count - 1]);
	if (has_id) {
		struct token id = words[--count];
		const char *slash = memchr(id.at, '/', id.len);

		header->tid = slash ? between(slash + 1, end_of(id)) : id;
		header->pid = between(id.at, slash ? slash : id.at);
	}
	if (count)
		header->comm = between(words->at, end_of(words[count - 1]));
	return has_id;
}

/* Without a time, only its width tells a period from an id after a comm that ends in a number. */
static size_t take_period_before(const struct token *words, size_t count,
				 struct script_header *header)
{
	if (count < 2 || !is_number(words[count - 1]) ||
	    (end_of(words[count - 1]) - end_of(words[count - 2]) <= PERIOD_WIDTH &&
	     !is_cpu(words[count - 2])))
		return count;
	header->period = strtoull(words[count - 1].at, NULL, 10);
	return count - 1;
}

static bool follows_task(const struct token *words, size_t at)
{
	return at && (is_id(words[at - 1]) || is_cpu(words[at - 1]));
}

static bool may_be_time(const struct token *words, size_t count, size_t at)
{
	size_t next = at + 1;

	if (!is_time(words[at]))
		return false;
	if (words[at].len - strspn(words[at].at, DIGITS) >= strlen(".:") + MICROSECONDS)
		return true;
	next += next < count && is_number(words[next]) && follows_task(words, at);
	return next == count || is_event(words[next]);
}

static bool may_be_event(const struct token *words, size_t count, size_t at)
{
	return at && is_event(words[at]) && (at + 1 == count || follows_task(words, at));
}

static bool leaves_a_comm(const struct token *words, size_t count)
{
	struct script_header header = { 0 };

	take_task(words, take_period_before(words, count, &header), &header);
	return header.comm.len <= MAX_COMM;
}

/* A comm may have words that @fit, so a later one wins if all before it can be a comm and ids. */
static size_t find_field(const struct token *words, size_t count,
			 bool (*fit)(const struct token *words, size_t count, size_t at))
{
	size_t found = count;

	for (size_t at = 0; at < count; at++) {
		if (fit(words, count, at) && (found == count || leaves_a_comm(words, at)))
			found = at;
		if (found < count && end_of(words[found]) - words->at > MAX_COMM)
			break;
	}
	return found;
}

bool script_parse_header(const char *line, struct script_header *header)
{
	struct token words[MAX_WORDS] = { 0 };
	size_t count = 0, at, after_date = 0;
	bool has_id = false, dated = false;

	for (line += strspn(line, BLANKS); *line && count < MAX_WORDS;
	     line += strspn(line, BLANKS)) {
		words[count] = (struct token){ line, strcspn(line, BLANKS) };
		line += words[count++].len;
		if (!dated && count > 1 && is_time_of_day(&words[count - 2])) {
			dated = true;
			count -= 2;
			after_date = count;
		}
	}
	*header = (struct script_header){ { "", 0 }, { "", 0 }, { "", 0 }, { "", 0 }, .rest = "" };
	header->anchored = header->timed = dated;
	at = dated ? after_date : find_field(words, count, may_be_time);
	if (at < count && is_time(words[at])) {
		take_task(words, at, header);
		header->timed |= words[at].at[strspn(words[at].at, "0.")] != ':';
		at++;
		header->anchored = true;
		if (at < count && is_number(words[at]) &&
		    (at + 1 == count || is_event(words[at + 1]) ||
		     end_of(words[at]) - end_of(words[at - 1]) == 1 + PERIOD_WIDTH))
			header->period = strtoull(words[at++].at, NULL, 10);
	} else {
		at = find_field(words, count, may_be_event);
		has_id = take_task(words, take_period_before(words, at, header), header);
	}
	if (at < count && is_event(words[at])) {
		header->event = (struct token){ words[at].at, words[at].len - 1 };
		header->anchored = true;
		at++;
	}
	if (at < count)
		header->rest = words[at].at;
	return header->anchored || has_id;
}

/* Symbols and paths both have parentheses, so the object is the last balanced pair. */
static const char *object_start(const char *start, const char *end)
{
	int depth = 0;

	if (end == start || end[-1] != ')')
		return NULL;
	while (end-- > start) {
		depth += (*end == ')') - (*end == '(');
		if (!depth)
			return end == start || isblank((unsigned char)end[-1]) ? end : NULL;
	}
	return NULL;
}

bool script_parse_frame(const char *line, struct script_frame *frame)
{
	const char *end, *object, *offset;
	size_t digits;

	line += strspn(line, BLANKS);
	digits = strspn(line, HEX_DIGITS);
	if (!digits || digits > 16 || (line[digits] && !isblank((unsigned char)line[digits])))
		return false;
	*frame = (struct script_frame){ .address = strtoull(line, NULL, 16), .object = { "", 0 } };
	line += digits + strspn(line + digits, BLANKS);
	end = line + strlen(line);
	object = object_start(line, end);
	frame->inlined = object && !strcmp(object, INLINED);
	if (object && !frame->inlined)
		frame->object = between(object + 1, end - 1);
	frame->symbol = between(line, object ? object : end);
	offset = memrchr(line, '+', frame->symbol.len);
	if (offset && starts_with(offset, "+0x") &&
	    offset + 3 + strspn(offset + 3, HEX_DIGITS) == end_of(frame->symbol))
		frame->symbol.len = offset - line;
	return true;
}

const char *script_unnamed(const char *object, char name[UNNAMED_SIZE])
{
	snprintf(name, UNNAMED_SIZE, *object == '[' ? "%.255s" : "[%.255s]",
		 *object ? base_name(object) : "unknown");
	return name;
}

bool script_parse_source(const char *line, struct script_source *source)
{
	struct token text;
	const char *colon;

	if (!isblank((unsigned char)*line))
		return false;
	line += strspn(line, BLANKS);
	*source = (struct script_source){ .file = { "", 0 }, .inlined = ends_with(line, INLINED) };
	text = between(line, line + strlen(line) - (source->inlined ? strlen(INLINED) : 0));
	colon = memrchr(text.at, ':', text.len);
	if (!colon || !is_number(between(colon + 1, end_of(text))))
		return text.len &&
		       (end_of(text)[-1] == ']' || starts_with(line, "??")); /* OBJECT[ADDRESS] */
	if (!starts_with(line, "??")) {
		source->file = between(line, colon);
		source->line = strtoul(colon + 1, NULL, 10);
	}
	return true;
}
