"""A host of its own, with the folders in which the kubelet and the container engines keep names."""

import contextlib
import json
import os
import secrets
import signal
import uuid
from pathlib import Path

from harness.clocks import until
from harness.programs import sh
from harness.run import OWN_PID_NAMESPACE, Recorder, child_named, descendants, running

HIDE = "for each in /var/log /var/lib /run; do mount -t tmpfs none $each || exit; done"


class Host:
    """A PID namespace whose /var/log, /var/lib and /run begin empty."""

    def __init__(self, init, cgroup):
        self.root, self.cgroup = Path(f"/proc/{init}/root"), cgroup
        self.prefix = ["nsenter", "--target", init, "--pid", "--mount", f"--wd={os.getcwd()}"]

    def write(self, path, content="", owner=0):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        os.chown(file, owner, owner)
        return file

    def pod(self, namespace, name):
        """Gives its cgroup, with the folder that the kubelet makes before the pod starts."""
        uid = str(uuid.uuid4())
        (self.root / f"var/log/pods/{namespace}_{name}_{uid}").mkdir(parents=True)
        return f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"

    def docker(self, name, labels=None):
        """Gives its cgroup."""
        id = secrets.token_hex(32)
        config = {"ID": id, "Config": {"Labels": labels}, "Name": f"/{name}"}
        self.write(f"/var/lib/docker/containers/{id}/config.v2.json", config)
        return f"system.slice/docker-{id}.scope"

    def command(self, group, *command):
        return [*self.prefix, *self.cgroup.enter(group), *command]

    def run(self, group, *command):
        return sh(*self.command(group, *command))

    def recorder(self, *args, prefix=(), **options):
        return Recorder(*args, prefix=[*self.prefix, *prefix], **options)


def interrupt(process):
    """nsenter passes on no signal."""
    os.kill(descendants(process.pid)[0], signal.SIGINT)


def finish(recorder):
    interrupt(recorder.process)
    return recorder.finish()


@contextlib.contextmanager
def own_host(cgroup):
    with running(*OWN_PID_NAMESPACE, "sh", "-c", f"{HIDE}; exec sleep infinity") as outer:
        yield Host(until(lambda: child_named(outer.pid, "sleep")), cgroup)
