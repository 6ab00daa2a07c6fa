#include "binary/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* Substitutions let a short symbol stand for a name of any length. */
#define MAX_DEMANGLED (4 * KIB)

static void collect(const char *text, size_t len, void *context)
{
	struct buffer *name = context;

	if (name->len <= MAX_DEMANGLED)
		buffer_add(name, text, len);
}

void demangle(struct buffer *out, const char *symbol)
{
	size_t len = strcspn(symbol, "@");
	bool mangled = starts_with(symbol, "_Z") || starts_with(symbol, "_R");
	autofree char *bare = mangled ? strndup(symbol, len) : NULL;
	autovec struct buffer name = { 0 };
	bool done = false;

	/* Rust's older scheme is valid C++ as well, with a hash at the end. */
	if (bare)
		done = rust_demangle_callback(bare, 0, collect, &name);
	if (bare && !done) {
		name.len = 0;
		done = cplus_demangle_v3_callback(bare, DMGL_ANSI, collect, &name);
	}
	if (!done || name.failed || !name.len) {
		buffer_text(out, symbol);
		return;
	}
	buffer_add(out, name.at, MIN(name.len, MAX_DEMANGLED));
	if (name.len > MAX_DEMANGLED)
		buffer_text(out, "...");
	buffer_text(out, symbol + len);
}
