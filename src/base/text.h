/* Text from users and their programs: made harmless on the way out, parsed strictly coming in. */
#pragma once

#include "base/buffer.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/*
 * Appends @text as valid UTF-8 that cannot end a line or drive a terminal: control characters
 * and stray bytes become \xNN.
 */
void text_clean(struct buffer *out, const char *text);
/* Appends cleaned @text as a JSON string, quotes included. */
void text_json(struct buffer *out, const char *text);
/* Sets @out to @len bytes of the string @text, taking those that are not UTF-8 for Latin-1. */
const char *text_mend(struct buffer *out, const char *text, size_t len);
/* Appends the code point @code as UTF-8. */
void text_character(struct buffer *out, uint32_t code);
/* How many bytes the first @characters of clean @text have, for printf's %.*s. */
int text_fit(const char *text, size_t characters);
/* Whether @list, whose words have a blank on each side, has the @len bytes at @word as one. */
bool text_lists(const char *list, const char *word, size_t len);
/* Writes @len bytes as lowercase hex, and a NUL. */
void text_hex(char *out, const void *bytes, size_t len);

/* Digits only, and no more than @max. */
must_check bool parse_number(const char *text, uint64_t max, uint64_t *value);
/* "5%", or "5", to 0.05. */
must_check bool parse_percent(const char *text, double *share);
/* "30", "1.5s", "500ms", "5m", "1h", "7d", "1h30m", to nanoseconds above zero. */
must_check bool parse_duration(const char *text, uint64_t *ns);
/* "512", "64K", "1.5G", "1GiB", in powers of 1024, to bytes above zero. */
must_check bool parse_size(const char *text, uint64_t *bytes);
/* "0,2-5", with nothing above @max. Appends to @values. */
must_check bool parse_ranges(const char *text, uint32_t max, u32_vec *values);
/* The characters of a clean text. */
size_t text_length(const char *text);
