/* What systemd's Type=notify wants to hear. Without NOTIFY_SOCKET nothing is said. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

struct notifier {
	struct sockaddr_un address;
	socklen_t len; /* 0 if nobody listens */
};

/* Takes the address out of the environment, so that no child can speak for us. */
void notifier_init(struct notifier *notifier);
void notify(const struct notifier *notifier, const char *state);
