/* Punycode (RFC 3492) as Rust's symbols have it, with an underscore after the ASCII letters. */
#pragma once

#include "base/buffer.h"

/* Appends the text as UTF-8. False if @in is malformed, or has more than 1,024 characters. */
must_check bool punycode_decode(struct buffer *out, struct cursor in);
