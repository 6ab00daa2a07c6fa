/* All that the names of services and containers are read from. Each reader gets the same bytes. */
#include "fuzz.h"
#include "host/workload.h"
#include "resolve/labels.h"
#include "sampler/name_matcher.h"

void fuzz_services(struct cursor input)
{
	static struct name_matcher matchers[MAX_NAME_MATCHERS];
	autofree char *text = strndup((const char *)input.data, input.size);
	scoped(launches_free) struct launches launches = { 0 };
	struct container container;
	uint32_t count = 0;
	char folder[32];

	names_from_config(input, &(struct container_names){ 0 });
	names_from_storage(input, "1234", &(struct container_names){ 0 });
	if (folder_from_daemon_json(input, folder, sizeof(folder)) ||
	    folder_from_storage_conf(input, folder, sizeof(folder)))
		assert(*folder == '/');
	launches_add(&launches, input);
	if (!text)
		return;
	names_from_log_link(text, "1234", &(struct container_names){ 0 });
	names_from_pod_folder(text, "1234", &(struct container_names){ 0 });
	container_from_cgroup(text, &container);
	assert(workload_of_pod(text, "") <= strlen(text));
	assert(workload_of_pod(text, "node") <= strlen(text));
	fuzz_failed(name_matchers_add(matchers, &count, text));
}
