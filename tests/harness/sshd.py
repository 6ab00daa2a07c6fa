"""A real sshd on loopback, and an `ssh` on the PATH that knows it as "server"."""

import contextlib
import os
import shutil
import socket

from harness import STACKTALLY
from harness.clocks import until
from harness.programs import sh
from harness.run import running


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextlib.contextmanager
def ssh_server(home):
    """Gives the client's environment. The server's PATH starts with `home`/remote."""
    for folder in ("local", "remote"):
        (home / folder).mkdir()
    for key in ("host", "user"):
        sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (home / "remote/stacktally").symlink_to(STACKTALLY)
    (home / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\n"
        f"StrictModes no\nPidFile none\nUsePAM no\nPasswordAuthentication no\nLogLevel ERROR\n"
        f"SetEnv PATH={home}/remote:/usr/bin:/bin HOME={home} TZ=UTC\n"
    )
    (home / "known").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    (home / "ssh_config").write_text(
        f"Host stranger\nIdentityFile {home}/host\nHost server\nIdentityFile {home}/user\n"
        f"Host *\nHostName 127.0.0.1\nPort {port}\nUserKnownHostsFile {home}/known\n"
        "BatchMode yes\nIdentitiesOnly yes\n"
    )
    (home / "local/ssh").write_text(
        f'#!/bin/sh\nexec {shutil.which("ssh")} -F {home}/ssh_config "$@"\n'
    )
    (home / "local/ssh").chmod(0o755)
    script = 'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec /usr/sbin/sshd -D -e -f "$0"'
    with running("unshare", "--mount", "sh", "-c", script, home / "sshd_config"):
        until(lambda: is_listening(port))
        yield {**os.environ, "PATH": f"{home}/local:{os.environ['PATH']}"}
