#include "runtime/jit/jit_flags.h"

#include <fcntl.h>

#include "base/io.h"
#include "host/proc.h"

#define MAX_ARGUMENT_BYTES (8 * MIB)

static struct error *on_mapping(void *context, uint32_t pid, const struct code_mapping *mapping)
{
	const char *name = base_name(mapping->path);
	struct jit_traits *traits = context;

	(void)pid;
	traits->jvm |= !strcmp(name, "libjvm.so");
	traits->node |=
		!strcmp(name, "node") || !strcmp(name, "nodejs") || starts_with(name, "libnode.so");
	return NULL;
}

/* V8 takes an underscore for a dash. */
static bool read_words(int folder, const char *entry, struct buffer *text)
{
	autoclose int fd = openat(folder, entry, O_RDONLY | O_CLOEXEC);
	bool read = fd >= 0 && read_all(fd, MAX_ARGUMENT_BYTES, text);

	vec_each(byte, text)
		*byte = (char)(!*byte ? ' ' : *byte == '_' ? '-' : *byte);
	return read;
}

struct jit_traits jit_inspect(uint32_t pid, bool node)
{
	autoclose int folder = proc_open(pid, "");
	autovec struct buffer text = { 0 };
	struct jit_traits traits = { .node = node };
	const char *words;

	error_free(proc_each_code(pid, on_mapping, &traits));
	/* Both runtimes take flags from the environment too. */
	if ((!traits.jvm && !traits.node) || !read_words(folder, "cmdline", &text) ||
	    !read_words(folder, "environ", &text))
		return (struct jit_traits){ 0 };
	words = buffer_string(&text);
	traits.refuses_attach = strstr(words, "-XX:+DisableAttachMechanism") != NULL;
	/* A flag may be in a file of arguments. */
	traits.lacks[LACKS_JVM_FRAME_POINTER] =
		traits.jvm && !strstr(words, "-XX:+PreserveFramePointer") && !strstr(words, " @");
	traits.lacks[LACKS_JVM_MAP] = traits.jvm;
	traits.lacks[LACKS_NODE_MAP] =
		traits.node && !strstr(words, "--perf-basic-prof") && !strstr(words, "--perf-prof");
	traits.lacks[LACKS_NODE_FRAMES] =
		traits.node && !strstr(words, "--interpreted-frames-native-stack");
	return traits;
}
