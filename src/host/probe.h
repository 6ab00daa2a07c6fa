/* What this host allows. Each probe's error says what is wrong and how to mend it. */
#pragma once

#include "base/error.h"

#define KERNEL(major, minor, patch) ((major)*1000000U + (minor)*1000U + (patch))

/*
 * The upstream version, from uname's @release and @version and Ubuntu's /proc/version_signature.
 * Debian and Ubuntu keep the release's third number at 0.
 */
unsigned int kernel_version_from(const char *release, const char *version, const char *signature);
unsigned int kernel_version(void);
/* Whether reading user memory from an interrupt can deadlock that kernel. */
bool kernel_can_freeze(unsigned int version);
/* Whether a return probe would kill the process @pid, or with 0 any process. */
bool return_probes_kill(uint32_t pid);

struct error *probe_kernel(bool allow_unsafe);
/* @file is the user's stand-in for the kernel's own types, or NULL. */
struct error *probe_btf(const char *file);
/* The scheduler's tracepoint and the iterator over tasks. */
struct error *probe_typed_hooks(void);
/* Raises the soft limit first. */
struct error *probe_descriptors(void);
struct error *probe_privileges(void);
struct error *probe_lockdown(void);

/* Without these a profile is still made, with fewer names. */
struct error *probe_file_access(void);
struct error *probe_kernel_symbols(void);
