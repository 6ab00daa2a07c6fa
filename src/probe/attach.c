#include "probe/attach.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "host/probe.h"

/* In the configuration of both PMUs, and in the flags of a link for many. */
#define AT_RETURN 1
#define SEMAPHORE_SHIFT 32

/* The part of union bpf_attr for a link to many uprobes, which Debian 12's headers lack. */
struct uprobes_link {
	uint32_t program, target, attach_type, link_flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, flags, pid, unused;
};

struct attach_features attach_features(void)
{
	unsigned int version = kernel_version();

	/* From 6.6 to 6.9 a link for one process may see only its first thread. */
	return (struct attach_features){ version >= KERNEL(5, 15, 0), version >= KERNEL(6, 0, 0),
					 version >= KERNEL(6, 10, 0) };
}

static int open_event(struct perf_event_attr attr, uint32_t pid, uint32_t cpu)
{
	attr.size = sizeof(attr);
	attr.disabled = true;
	return (int)syscall(SYS_perf_event_open, &attr, pid ? (int)pid : -1, pid ? -1 : (int)cpu,
			    -1, PERF_FLAG_FD_CLOEXEC);
}

int tracepoint_open(uint32_t id, uint32_t cpu)
{
	return open_event((struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id }, 0,
			  cpu);
}

int kprobe_open(uint32_t pmu, const char *function, bool at_return, uint32_t cpu)
{
	return open_event((struct perf_event_attr){ .type = pmu,
						    .config = at_return ? AT_RETURN : 0,
						    .kprobe_func = (uintptr_t)function },
			  0, cpu);
}

bool attach_to_event(int *fd, int program, uint64_t cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	int link;

	if (!cookie)
		return !ioctl(*fd, PERF_EVENT_IOC_SET_BPF, program);
	link = bpf_link_create(program, *fd, BPF_PERF_EVENT, &options);
	if (link < 0)
		return false;
	close_fd(fd);
	*fd = link;
	return true;
}

static uint64_t cookie_of(const struct uprobe *uprobe)
{
	return (uint64_t)uprobe->lead << COOKIE_LEAD_SHIFT | uprobe->site;
}

static bool attach_many(const struct uprobe_target *target, const char *path, int program,
			const struct uprobe *uprobes, size_t count, fd_vec *links)
{
	autofree uint64_t *words = calloc(3 * count, sizeof(*words));
	const struct uprobes_link link = {
		.program = program,
		.attach_type = ATTACH_MANY_UPROBES,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)words,
		.semaphores = (uintptr_t)words + count * sizeof(*words),
		.cookies = (uintptr_t)words + 2 * count * sizeof(*words),
		.count = count,
		.flags = uprobes->entry == ENTRY_RETURNED ? AT_RETURN : 0,
		.pid = target->pid,
	};
	int fd;

	if (!words)
		return false;
	for (size_t i = 0; i < count; i++) {
		words[i] = uprobes[i].offset;
		words[count + i] = uprobes[i].semaphore;
		words[2 * count + i] = cookie_of(&uprobes[i]);
	}
	fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link));
	return fd >= 0 && vec_push(links, fd);
}

bool attach_uprobes(const struct uprobe_target *target, int program, const struct uprobe *uprobes,
		    size_t count, fd_vec *links)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", target->binary);
	if (!vec_reserve(links, count))
		return false;
	if (attach_features().many_at_once)
		return attach_many(target, path, program, uprobes, count, links);
	for (const struct uprobe *each = uprobes; each < uprobes + count; each++) {
		const struct perf_event_attr attr = {
			.type = target->pmu,
			.config = each->semaphore << SEMAPHORE_SHIFT |
				  (each->entry == ENTRY_RETURNED ? AT_RETURN : 0),
			.uprobe_path = (uintptr_t)path,
			.probe_offset = each->offset,
		};
		autoclose int fd = open_event(attr, target->pid, target->cpu);

		if (fd < 0 || !attach_to_event(&fd, program, cookie_of(each)))
			return false;
		links->at[links->len++] = take_fd(&fd);
	}
	return true;
}
