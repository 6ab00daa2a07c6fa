"""The DaemonSet against Kubernetes' published schemas, with unknown fields refused."""

import re
import subprocess

import pytest
import yaml
from nodes import DAEMONSET

from harness import BUILD
from harness.programs import sh

VALIDATE = BUILD / "tools/kubernetes-validate/bin/kubernetes-validate"


def verdict(manifest, version):
    command = [VALIDATE, "--strict", "-k", version, "-"]
    return subprocess.run(command, input=manifest, capture_output=True, text=True, timeout=600)


def assert_valid(manifest, version):
    done = verdict(manifest, version)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"passed for resource daemonset/stacktally against version {version}" in done.stdout


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_as_it_is(version):
    assert_valid(DAEMONSET.read_text(), version)


@pytest.mark.parametrize("version", ["1.25", "1.29"])
def test_as_its_comment_says_for_older_versions(version):
    (command,) = re.findall(r"^# +(sed .*)", DAEMONSET.read_text(), re.M)
    manifest = sh(*command.split(), cwd=DAEMONSET.parent)
    assert_valid(manifest, version)
    pod = yaml.safe_load(manifest)["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    key = f"container.apparmor.security.beta.kubernetes.io/{container['name']}"
    assert pod["metadata"]["annotations"][key] == "unconfined"
    assert container["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}


def test_field_that_a_version_lacks_is_noticed():
    done = verdict(DAEMONSET.read_text(), "1.29")
    assert done.returncode == 1 and "appArmorProfile" in done.stdout
