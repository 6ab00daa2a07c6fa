#include "base/moment.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define LAST_YEAR 2500 /* nanoseconds fit 64 bits until 2554 */

static bool take_digits(const char **text, int count, int most, int *value)
{
	for (*value = 0; count--; ++*text) {
		if (!isdigit((unsigned char)**text))
			return false;
		*value = *value * 10 + **text - '0';
	}
	return *value <= most;
}

static bool skip(const char **text, char mark)
{
	return **text == mark && ++*text;
}

static bool take_date(const char **text, struct tm *parts)
{
	struct tm mended;
	bool dashed;

	if (!take_digits(text, 4, LAST_YEAR, &parts->tm_year) || parts->tm_year < 1970)
		return false;
	dashed = skip(text, '-');
	if (!take_digits(text, 2, 12, &parts->tm_mon) || dashed != skip(text, '-') ||
	    !take_digits(text, 2, 31, &parts->tm_mday))
		return false;
	parts->tm_year -= 1900;
	parts->tm_mon--;
	mended = *parts;
	return timegm(&mended) >= 0 && mended.tm_mon == parts->tm_mon;
}

static bool take_time(const char **text, struct tm *parts)
{
	if (!take_digits(text, **text && (*text)[1] == ':' ? 1 : 2, 23, &parts->tm_hour))
		return false;
	skip(text, ':');
	if (!take_digits(text, 2, 59, &parts->tm_min))
		return false;
	parts->tm_sec = 0;
	return !(skip(text, ':') || isdigit((unsigned char)**text)) ||
	       take_digits(text, 2, 59, &parts->tm_sec);
}

/* @text is the zone: nothing for the local one. */
static bool settle(struct tm parts, const char *text, uint64_t *moment)
{
	int sign, hours = 0, minutes = 0;
	time_t seconds;

	if (*text == '.' && isdigit((unsigned char)text[1])) /* dumps begin at whole seconds */
		text += 1 + strspn(text + 1, "0123456789");
	skip(&text, ' ');
	sign = skip(&text, '+') ? 1 : -skip(&text, '-');
	if (sign &&
	    (!take_digits(&text, 2, 23, &hours) ||
	     ((skip(&text, ':') || *text) && !take_digits(&text, 2, 59, &minutes)) || *text))
		return false;
	if (*text && strcmp(text, "Z") != 0 && strcmp(text, "UTC") != 0)
		return false;
	parts.tm_isdst = -1;
	seconds = sign || *text ? timegm(&parts) - sign * (hours * 3600L + minutes * 60L) :
				  mktime(&parts);
	*moment = (uint64_t)MAX(seconds, 0) * SECOND;
	return true;
}

/* The nearest such time that is after @from or, without @after, not after it. */
static bool parse_time_of_day(const char *text, uint64_t from, bool after, uint64_t *moment)
{
	time_t seconds = (time_t)(from / SECOND);
	struct tm parts;

	if (!strchr(text, ':') || !localtime_r(&seconds, &parts) || !take_time(&text, &parts))
		return false;
	parts.tm_mday += after ? -2 : 2; /* its zone may be a day from ours */
	for (int days = 0; days < 5 && settle(parts, text, moment); days++) {
		if ((*moment > from) == after)
			return true;
		parts.tm_mday += after ? 1 : -1;
	}
	return false;
}

static bool parse_moment(const char *text, uint64_t now, const uint64_t *start, uint64_t *moment)
{
	const char *rest = text;
	struct tm parts = { 0 };
	uint64_t amount;

	if (take_date(&rest, &parts))
		return (!(skip(&rest, 'T') || skip(&rest, ' ')) || take_time(&rest, &parts)) &&
		       settle(parts, rest, moment);
	if (!strcmp(text, "now"))
		*moment = now;
	else if (*text == '@' && parse_number(text + 1, UINT64_MAX / SECOND, &amount))
		*moment = amount * SECOND;
	/* A bare number could be an hour as well as seconds. */
	else if (text[strspn(text, "0123456789.")] && parse_duration(text, &amount))
		*moment = now - MIN(amount, now);
	else
		return parse_time_of_day(text, start ? *start : now, start, moment);
	return true;
}

const char *range_parse(const char *since, const char *until, uint64_t now,
			struct time_range *range)
{
	uint64_t ago;

	*range = ALL_TIME;
	tzset();
	if (since && !parse_moment(since, now, NULL, &range->since))
		return since;
	if (until &&
	    !parse_moment(until, now, since && !parse_duration(since, &ago) ? &range->since : NULL,
			  &range->until))
		return until;
	return NULL;
}

bool is_offset(const char *text)
{
	return text && *text == '+';
}

static bool parse_offset(const char *text, uint64_t *ns)
{
	const char *unit;

	if (!skip(&text, '+'))
		return false;
	unit = text + strspn(text, "0.");
	*ns = 0;
	return (*text == '0' && (!*unit || !strcmp(unit, "s") || !strcmp(unit, "ms"))) ||
	       parse_duration(text, ns);
}

const char *offsets_parse(const char *since, const char *until, struct time_range *range)
{
	*range = ALL_TIME;
	if (since && !parse_offset(since, &range->since))
		return since;
	return until && !parse_offset(until, &range->until) ? until : NULL;
}

const char *offset_print(uint64_t ns, char text[MOMENT_SIZE])
{
	snprintf(text, MOMENT_SIZE, "+%.12gs", (double)(ns - ns % MILLISECOND) / SECOND);
	return text;
}

const char *stamp_parse(const char *text, uint64_t *moment)
{
	const char *start = text;
	struct tm parts = { 0 };

	if (!take_date(&text, &parts) || text - start != 8 || !skip(&text, 'T') ||
	    strspn(text, "0123456789") != 6 || !take_time(&text, &parts) || !skip(&text, 'Z') ||
	    !settle(parts, "Z", moment))
		return NULL;
	return text;
}

const char *stamp_print(uint64_t moment, char text[MOMENT_SIZE])
{
	struct tm parts;

	if (!gmtime_r(&(time_t){ (time_t)(moment / SECOND) }, &parts) ||
	    !strftime(text, MOMENT_SIZE, "%Y%m%dT%H%M%SZ", &parts))
		*text = '\0';
	return text;
}

const char *moment_print(uint64_t moment, char text[MOMENT_SIZE])
{
	struct tm parts;

	if (!localtime_r(&(time_t){ (time_t)(moment / SECOND) }, &parts) ||
	    !strftime(text, MOMENT_SIZE, "%F %T %Z", &parts))
		*text = '\0';
	return text;
}

const char *duration_print(uint64_t ns, char text[MOMENT_SIZE])
{
	static const uint64_t lengths[] = { 86400, 3600, 60, 1 };
	uint64_t left = ns / SECOND + (ns % SECOND >= SECOND / 2);
	int len = 0;

	for (size_t i = 0; i < COUNT_OF(lengths); left %= lengths[i++])
		if (left >= lengths[i] || (!len && lengths[i] == 1))
			len += snprintf(text + len, MOMENT_SIZE - len, "%" PRIu64 "%c",
					left / lengths[i], "dhms"[i]);
	return text;
}
