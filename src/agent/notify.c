#include "agent/notify.h"

#include "base/util.h"

void notifier_init(struct notifier *notifier)
{
	const char *path = getenv("NOTIFY_SOCKET");

	*notifier = (struct notifier){ .address.sun_family = AF_UNIX };
	if (path && (*path == '/' || *path == '@') &&
	    strlen(path) < sizeof(notifier->address.sun_path)) {
		memcpy(notifier->address.sun_path, path, strlen(path));
		if (*path == '@') /* an abstract name */
			*notifier->address.sun_path = '\0';
		notifier->len = offsetof(struct sockaddr_un, sun_path) + strlen(path);
	}
	unsetenv("NOTIFY_SOCKET");
}

/* A message that is lost is systemd's to notice: that is what its timeouts are for. */
void notify(const struct notifier *notifier, const char *state)
{
	autoclose int fd = notifier->len ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

	if (fd >= 0)
		sendto(fd, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL,
		       (const struct sockaddr *)&notifier->address, notifier->len);
}
