"""Installs the tests' servers as `make setup-dev` does, on a Debian whose systemd is running."""

from roots import copy, install, run

from harness.run import OWN_PID_NAMESPACE, Cgroup

# The machine has redis already, which is its owner's.
SERVERS = ["redis-server", "nginx-light", "postgresql", "prometheus", "openssh-server"]
SCRIPT = """
look() {
    systemctl list-unit-files --state=enabled --no-legend | cut -d ' ' -f 1 >/out/$1.enabled
    ls /etc/rc2.d | grep ^S >>/out/$1.enabled
    awk '$4 == "0A" { print $2 }' /proc/net/tcp* >/out/$1.listening
    systemctl show --value -p MainPID redis-server >/out/$1.redis
}
look before
make -s -C /source setup BUILD_PACKAGES="$*" >/out/log 2>&1
echo $? >/out/status
# Starts whatever the next boot would.
systemctl start multi-user.target
look after
"""
UNIT = """
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
ExecStart=/bin/sh /out/script {}
"""


def set_up(root, source):
    """The machine has a network of its own, so that a server that does start is out of reach."""
    install(root, "--download-only", *SERVERS)
    (root / "usr/sbin/policy-rc.d").unlink()
    (root / "etc/apt/apt.conf.d/offline").write_text('Acquire::Retries "0";\n')
    copy(source, root / "source")
    (root / "out").mkdir()
    (root / "out/script").write_text(SCRIPT)
    (root / "etc/systemd/system/trial.service").write_text(UNIT.format(" ".join(SERVERS)))
    options = "--register=no --keep-unit --private-network --link-journal=no --console=pipe"
    script = f"""mount -t tmpfs tmpfs /run && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
        exec systemd-nspawn {options} -D "$0" -b systemd.unit=trial.service"""
    with Cgroup() as cgroup:
        run(*cgroup.enter(), *OWN_PID_NAMESPACE, "--cgroup", "sh", "-c", script, root)
    return root
