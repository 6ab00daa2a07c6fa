# Installing the service. Included by the Makefile.

SYSCONFDIR ?= /etc

.PHONY: install-service
install: install-service

# A config file that is there already is the user's.
install-service:
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system $(DESTDIR)$(SYSCONFDIR)
	sed 's|@BINDIR@|$(PREFIX)/bin|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' src/packaging/stacktally.service \
		> $(DESTDIR)$(PREFIX)/lib/systemd/system/stacktally.service
	install -D -m 644 src/packaging/stacktally.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/stacktally.conf
	test -e $(DESTDIR)$(SYSCONFDIR)/stacktally.conf || \
		install -m 644 src/packaging/stacktally.conf $(DESTDIR)$(SYSCONFDIR)
