#include "runtime/jit/jit_flags.h"

#include <fcntl.h>

#include "base/io.h"
#include "host/proc.h"

#define MAX_ARGUMENT_BYTES (8 * MIB)

/* The first byte of the layout. */
enum {
	JIT_JVM = 1,
	JIT_NODE,
};

/* V8 takes an underscore for a dash. */
static bool read_words(int folder, const char *entry, struct buffer *text)
{
	autoclose int fd = openat(folder, entry, O_RDONLY | O_CLOEXEC);
	bool read = fd >= 0 && read_all(fd, MAX_ARGUMENT_BYTES, text);

	vec_each(byte, text)
		*byte = (char)(!*byte ? ' ' : *byte == '_' ? '-' : *byte);
	return read;
}

bool jit_recognise(const struct runtime_binary *binary, struct runtime_info *info)
{
	struct file_range found;

	if (binary->symbol(binary, "JNI_CreateJavaVM", &found))
		*info->layout = JIT_JVM;
	else if (binary->symbol(binary, "_ZN4node5StartEiPPc", &found))
		*info->layout = JIT_NODE;
	return *info->layout;
}

struct jit_traits jit_inspect(uint32_t pid, const struct runtime_info *info)
{
	autoclose int folder = proc_open(pid, "");
	autovec struct buffer text = { 0 };
	struct jit_traits traits = { 0 };
	const char *words;

	/* Both runtimes take flags from the environment too. */
	if (info->kind != RUNTIME_JIT || !read_words(folder, "cmdline", &text) ||
	    !read_words(folder, "environ", &text))
		return traits;
	words = buffer_string(&text);
	traits.jvm = *info->layout == JIT_JVM;
	traits.node = *info->layout == JIT_NODE;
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
