#!/bin/sh
# apt-install.sh PACKAGE...
#
# Installs the packages that are missing, but starts and enables none of the services among them or
# their dependencies: the tests run servers of their own. What was installed before stays as it is.
set -eu

if ! command -v apt-get >/dev/null; then
	echo "No apt-get here: docs/install.md lists other distributions' packages." >&2
	exit 1
fi

installed() {
	# shellcheck disable=SC2016 # the fields are dpkg's
	dpkg-query --show -f '${db:Status-Status} ${binary:Package}\n' |
		awk '$1 != "not-installed" && $1 != "config-files" { print $2 }'
}

# systemd's own units are left, since a machine that has just got it needs them to boot.
disable_new() {
	files=$(installed | grep -Fxv -e "$before" -e systemd | xargs -r dpkg-query --listfiles)
	echo "$files" | sed -n 's|^/etc/init\.d/||p' | while read -r script; do
		for level in 2 3 4 5; do
			[ -z "$(find "/etc/rc$level.d" -name "S??$script")" ] ||
				SYSTEMD_OFFLINE=1 update-rc.d "$script" disable $level
		done
	done
	units=$(echo "$files" | sed -En 's,^(/usr)?/lib/systemd/system/([^/]+\.(service|socket|timer|path|target))$,\2,p')
	[ -n "$units" ] && command -v systemctl >/dev/null || return 0
	for unit in $units; do
		[ "$(systemctl is-enabled "$unit" 2>/dev/null)" != enabled ] ||
			systemctl --quiet --no-reload disable "$unit"
	done
	[ ! -d /run/systemd/system ] || systemctl daemon-reload
}

apt-get update -qq
before=$(installed)
trap disable_new EXIT
trap 'exit 1' HUP INT TERM
# With these, systemctl and sysvinit's invoke-rc.d start nothing. Unlike a policy-rc.d, they hold for
# this command alone, and cannot be left behind.
SYSTEMD_OFFLINE=1 RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive \
	apt-get install -y -qq --no-install-recommends --no-upgrade "$@"
