#include "host/probe.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "abi/arch.h"
#include "base/io.h"
#include "host/open.h"
#include "host/privileges.h"
#include "host/proc.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define LEAST_DESCRIPTORS 48 /* and one for each CPU */

static unsigned int parse_version(const char *text)
{
	unsigned long parts[3] = { 0 };

	for (size_t i = 0; i < COUNT_OF(parts) && isdigit((unsigned char)*text); i++) {
		char *end;

		parts[i] = strtoul(text, &end, 10);
		parts[i] = MIN(parts[i], 999);
		text = *end == '.' ? end + 1 : "";
	}
	return KERNEL(parts[0], parts[1], parts[2]);
}

unsigned int kernel_version_from(const char *release, const char *version, const char *signature)
{
	const char *debian = strstr(version, " Debian "), *ubuntu = strrchr(signature, ' ');
	unsigned int stated = parse_version(release), upstream = 0;

	if (debian)
		upstream = parse_version(debian + strlen(" Debian "));
	else if (ubuntu)
		upstream = parse_version(ubuntu + 1);
	return upstream / 1000 == stated / 1000 ? upstream : stated;
}

unsigned int kernel_version(void)
{
	struct utsname name;
	char signature[256];

	if (uname(&name))
		return 0;
	if (!read_line(AT_FDCWD, "/proc/version_signature", signature, sizeof(signature)))
		*signature = '\0';
	return kernel_version_from(name.release, name.version, signature);
}

bool kernel_can_freeze(unsigned int version)
{
	return (version >= KERNEL(5, 19, 0) && version <= KERNEL(6, 1, 35)) ||
	       (version >= KERNEL(6, 2, 0) && version <= KERNEL(6, 3, 9));
}

struct error *probe_kernel(bool allow_unsafe)
{
	unsigned int version = kernel_version();

	/* This one goes by the version, for the only probe would be to freeze the host. */
	if (allow_unsafe || !kernel_can_freeze(version))
		return NULL;
	return error_new(
		"on Linux %u.%u.%u, reading user memory from BPF can freeze the host; upgrade "
		"to 6.1.36, 6.3.10 or later, or pass --allow-unsafe-kernel if yours has the fix",
		version / 1000000, version / 1000 % 1000, version % 1000);
}

static bool has_own_btf(void)
{
	autoclose int fd = open(BTF_PATH, O_RDONLY | O_CLOEXEC);
	char first;

	return fd >= 0 && read(fd, &first, 1) == 1;
}

struct error *probe_btf(const char *file)
{
	libbpf_print_fn_t printer;
	struct btf *types;
	struct stat status;
	bool of_kernel;

	if (!file)
		return has_own_btf() ?
			       NULL :
			       error_new("no BTF at " BTF_PATH "; mount sysfs, boot a kernel built "
					 "with CONFIG_DEBUG_INFO_BTF, or pass --btf FILE");
	if (stat(file, &status) || access(file, R_OK))
		return error_hint(error_os(errno, "read %s", file), "check the path after --btf");
	printer = libbpf_set_print(NULL);
	types = S_ISREG(status.st_mode) ? btf__parse(file, NULL) : NULL;
	libbpf_set_print(printer);
	of_kernel = types && btf__find_by_name_kind(types, "task_struct", BTF_KIND_STRUCT) > 0;
	btf__free(types);
	return of_kernel ?
		       NULL :
		       error_new("%s holds no kernel's BTF; make it from the kernel's debug file, "
				 "with pahole --btf_encode_detached FILE vmlinux",
				 file);
}

struct error *probe_typed_hooks(void)
{
	return has_own_btf() ?
		       NULL :
		       error_new("--off-cpu and --wall need the kernel's own BTF, which no file "
				 "can replace; boot a kernel built with CONFIG_DEBUG_INFO_BTF");
}

struct error *probe_privileges(void)
{
	char map[64];

	if (!capable(CAPABILITY(SYS_ADMIN)) &&
	    !(capable(CAPABILITY(BPF)) && capable(CAPABILITY(PERFMON))))
		return error_new("no privileges to load BPF programs; run as root (sudo), or with "
				 "CAP_BPF and CAP_PERFMON");
	/* Only the initial namespace maps every id. */
	if (read_line(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map)) &&
	    !ends_with(map, " 4294967295"))
		return error_new(
			"privileges in a user namespace do not allow BPF; run as the host's root");
	return NULL;
}

struct error *probe_descriptors(void)
{
	size_t limit = descriptors_raise();
	size_t needed = LEAST_DESCRIPTORS + MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);

	if (limit >= needed)
		return NULL;
	return error_new("only %zu files may be open, and sampling needs %zu; raise the hard limit "
			 "(ulimit -Hn)",
			 limit, needed);
}

struct error *probe_lockdown(void)
{
	char modes[128];

	if (read_line(AT_FDCWD, "/sys/kernel/security/lockdown", modes, sizeof(modes)) &&
	    strstr(modes, "[confidentiality]"))
		return error_new(
			"kernel lockdown is set to confidentiality, which forbids BPF to read "
			"kernel memory; boot with lockdown=integrity");
	return NULL;
}

struct error *probe_file_access(void)
{
	if (capable(CAPABILITY(SYS_ADMIN) | CAPABILITY(CHECKPOINT_RESTORE)) &&
	    capable(CAPABILITY(SYS_PTRACE)) &&
	    capable(CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(DAC_OVERRIDE)))
		return NULL;
	return error_new(
		"deleted binaries, and those of containers and other users, may go unnamed; "
		"add CAP_CHECKPOINT_RESTORE, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
}

struct error *probe_kernel_symbols(void)
{
	scoped(close_file) FILE *file = fopen("/proc/kallsyms", "re");
	bool shown = false;
	char line[1024];

	if (!file)
		return error_hint(error_os(errno, "read /proc/kallsyms"),
				  "kernel frames need it for their names, or pass -U");
	/* Per-CPU variables may come first, from address 0. */
	while (fgets(line, sizeof(line), file)) {
		if (strstr(line, " T ") || strstr(line, " t ")) {
			shown = strtoull(line, NULL, 16);
			break;
		}
	}
	if (shown)
		return NULL;
	return error_new(
		"/proc/kallsyms hides its addresses, so kernel frames have no names; it needs "
		"CAP_SYSLOG and kernel.kptr_restrict below 2");
}

/* These kernels return from a probed function by a system call that seccomp filters do not know. */
bool return_probes_kill(uint32_t pid)
{
	unsigned int version = kernel_version();
	autovec struct buffer status = { 0 };
	autoclose int folder = -1;

	if (!RETURN_PROBES_CALL_KERNEL || version < KERNEL(6, 11, 0) ||
	    version >= KERNEL(6, 13, 3) ||
	    (version >= KERNEL(6, 12, 14) && version < KERNEL(6, 13, 0)))
		return false;
	folder = pid ? proc_open(pid, "") : -1;
	return !pid || (folder >= 0 && read_whole(folder, "status", MIB, &status) &&
			!strstr(status.at, "\nSeccomp:\t0"));
}
