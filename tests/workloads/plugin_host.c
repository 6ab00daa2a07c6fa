/* plugin_host SECONDS ROUNDS LIBRARY...: loads each in turn, most likely at the same address. */
#include <dlfcn.h>

#include "burn.h"

typedef int plugin_fn(int argc, char **argv);

static FRAME void even_plugin(plugin_fn *run, char **argv)
{
	run(2, argv);
}

static FRAME void odd_plugin(plugin_fn *run, char **argv)
{
	run(2, argv);
}

FRAME int main(int argc, char **argv)
{
	for (int round = (int)seconds_from(argc, argv, 2); round; round--) {
		for (int i = 0; i < argc - 3; i++) {
			void *library = dlopen(argv[3 + i], RTLD_NOW);

			if (!library)
				return 1;
			(i % 2 ? odd_plugin :
				 even_plugin)((plugin_fn *)dlsym(library, "plugin_main"), argv);
			dlclose(library);
		}
	}
	return 0;
}
