#include "probe/sites.h"

struct error *probe_sites_add(struct probe_sites *sites, struct probe_site site, const char *name,
			      uint32_t *number)
{
	for (*number = 0; *number < sites->all.len; ++*number)
		if (!memcmp(&sites->all.at[*number], &site, sizeof(site)) &&
		    !strcmp(sites->names.at[*number], name))
			return NULL;
	if (*number && !sites->several)
		return error_new("before Linux 5.15 a BPF program cannot tell %.100s from %.100s; "
				 "name only one probe%s",
				 name, *sites->names.at,
				 site.size ? ", or leave out --weight" : "");
	if (*number == MAX_PROBE_SITES)
		return error_new("more than %d probes match; narrow the pattern", MAX_PROBE_SITES);
	if (!vec_reserve(&sites->all, 1) || !strings_add(&sites->names, name, strlen(name)))
		return error_nomem();
	sites->all.at[sites->all.len++] = site;
	return NULL;
}

void probe_sites_free(struct probe_sites *sites)
{
	strings_free(&sites->names);
	vec_free(&sites->all);
}
