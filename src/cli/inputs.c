#include "cli/inputs.h"

#include <signal.h>

#include "cli/print.h"
#include "host/open.h"
#include "load/load.h"

struct error *inputs_prepare(const struct options *options, struct outputs *outputs)
{
	size_t standard = 0;

	for (char *const *path = options->operands; *path; path++)
		standard += !strcmp(*path, "-");
	if (standard > 1)
		return error_usage("standard input can be read only once; give - once");
	if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR)
		return error_os(errno, "ignore signals");
	descriptors_raise();
	return outputs_open(outputs, options);
}

struct error *inputs_load(const struct options *options, char *const *paths, size_t count,
			  struct profile *profile)
{
	const struct load_options loading = {
		options->event, options->frequency, &options->sampler.naming, print_warning,
		(options->sampler.naming.no_inline ? TRIM_INLINED : 0) |
			(options->user ? TRIM_KERNEL : 0) | (options->kernel ? TRIM_USER : 0)
	};

	return load_profiles((const char *const *)paths, count, &loading, profile);
}
