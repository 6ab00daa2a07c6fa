/*
 * Reads JSON in order, without a tree. A mistake overruns the cursor, which sticks, and makes every
 * further call give nothing. So a reader checks once, with json_check().
 */
#pragma once

#include "base/input.h"

struct json_scan {
	struct cursor from;
	size_t bad_at;
	bool first; /* an object or an array has just been opened */
	struct buffer raw, text;
};

/* @text must outlive it. */
struct json_scan json_scan_of(struct cursor text);
/* Takes in the rest of @input, which must outlive @scan. Call json_scan_free() in any case. */
struct error *json_scan_init(struct json_scan *scan, struct input *input);
void json_scan_free(struct json_scan *scan);
struct error *json_check(const struct json_scan *scan, const struct input *input);
/* Whether a text that begins with @head is an object, or an array of them. */
bool json_detect(struct cursor head);

/* The first byte of the next value, or 0 at the end. */
char json_peek(struct json_scan *scan);
/* @bracket is { or [. */
void json_open(struct json_scan *scan, char bracket);
/* The key of an object's next member, or NULL once that has closed. It lives as a string does. */
const char *json_key(struct json_scan *scan);
/* Whether an array has a further item. */
bool json_item(struct json_scan *scan);

/* UTF-8. Borrowed until the next key or string is read. */
const char *json_string(struct json_scan *scan);
double json_number(struct json_scan *scan);
/* A number that must be whole, and from 0 to 2^53. */
uint64_t json_whole(struct json_scan *scan);
void json_skip(struct json_scan *scan);
