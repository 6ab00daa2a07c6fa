/* What the kernel side must know of the places that are probed, beyond that they were hit. */
#pragma once

#include "abi/probe.h"
#include "base/error.h"
#include "base/strings.h"

/* No more are probed in a run: the kernel takes tens of milliseconds to remove each. */
#define MAX_PROBES 1000

struct probe_sites {
	VEC(struct probe_site) all;
	string_vec names; /* of the same; owned. A site with a name is the leaf of its stacks. */
	bool several;	  /* the kernel can tell them apart */
};

/* Gives the @number of the site that is just like this, which is added if there is none. */
struct error *probe_sites_add(struct probe_sites *sites, struct probe_site site, const char *name,
			      uint32_t *number);
void probe_sites_free(struct probe_sites *sites);

/* Reads the register that is the @word-th of the kernel's struct pt_regs. */
static inline struct probe_site site_in_register(uint8_t word)
{
	return (struct probe_site){
		.place = VALUE_IN_CONTEXT, .offset = word * 8, .size = 8, .is_signed = true
	};
}
