/* A look at some dumps before all are read, to decide how to read them. */
#pragma once

#include "load/load.h"

/* Visits those of @files that @indices name. It is silent, as loading them all tells of errors. */
struct error *glance_at(const selection *files, const u32_vec *indices, const char *event,
			visit_fn *visit, void *context);
/* Sets @found if, going by a few of them, the dumps' services say more than their processes. */
struct error *glance_for_services(const selection *files, const char *event, bool *found);
