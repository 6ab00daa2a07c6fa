#include "binary/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "binary/mangled.h"

static void collect(const char *text, size_t len, void *context)
{
	struct buffer *name = context;

	if (name->len <= MAX_DEMANGLED)
		buffer_add(name, text, len);
}

/* It keeps its tree on the stack, and so refuses a symbol of more than 1,024 bytes. */
static bool library_cpp(struct buffer *name, const char *symbol)
{
	return starts_with(symbol, "_Z") &&
	       cplus_demangle_v3_callback(symbol, DMGL_ANSI, collect, name);
}

/* It always adds the parameters, which are cut off again. */
static bool library_d(struct buffer *name, const char *symbol)
{
	autofree char *text = starts_with(symbol, "_D") ? dlang_demangle(symbol, 0) : NULL;
	size_t len = text ? strlen(text) : 0;
	const char *at = text ? strrchr(text, ')') : NULL;

	if (at && !strchr(at, '.')) {
		for (int depth = 1; depth && at > text;) {
			at--;
			depth += (*at == ')') - (*at == '(');
		}
		len = at - text;
	}
	if (len)
		buffer_add(name, text, len);
	return len;
}

static bool read_any(struct buffer *name, const char *symbol)
{
	/* Rust's older scheme is valid C++ as well, so it comes before that. */
	static bool (*const readers[])(struct buffer *, const char *) = {
		demangle_rust_v0, demangle_rust_legacy, demangle_itanium_misread,
		library_cpp,	  demangle_itanium,	library_d
	};

	for (size_t i = 0; i < COUNT_OF(readers); i++, name->len = 0)
		if (readers[i](name, symbol))
			return true;
	return false;
}

void demangle(struct buffer *out, const char *symbol)
{
	size_t len = strcspn(symbol, "@");
	bool mangled = starts_with(symbol, "_Z") || starts_with(symbol, "_R") ||
		       starts_with(symbol, "_D") || starts_with(symbol, "___Z");
	autofree char *bare = mangled ? strndup(symbol, len) : NULL;
	autovec struct buffer name = { 0 };

	if (!bare || !read_any(&name, bare) || name.failed || !name.len) {
		buffer_text(out, symbol);
		return;
	}
	buffer_add(out, name.at, MIN(name.len, MAX_DEMANGLED));
	if (name.len > MAX_DEMANGLED)
		buffer_text(out, "...");
	buffer_text(out, symbol + len);
}

bool demangle_with_parameters(struct buffer *out, const char *symbol, size_t len)
{
	autofree char *bare = strndup(symbol, len);

	out->failed |= !bare;
	return bare && starts_with(bare, "_Z") &&
	       cplus_demangle_v3_callback(bare, DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP, collect,
					  out);
}
