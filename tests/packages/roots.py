"""Fresh Debian roots, and what is built and installed in them."""

import json
import os
import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT
from harness.programs import sh

DEADLINE = 1800
# A make that runs the tests must not pass its jobs and variables on.
CLEAN = {
    k: v
    for k, v in os.environ.items()
    if k not in ("MAKEFLAGS", "MAKELEVEL", "BUILD", "PYTHONPATH", "NODE_PATH", "GPROF2DOT")
}
README_COMMANDS = re.findall(r"^sudo make [^#]*", (ROOT / "README.md").read_text(), re.M)


def run(*command, timeout=DEADLINE, **variables):
    return sh(*command, env={**CLEAN, **variables}, timeout=timeout)


def make(*args):
    return run("make", "-s", "-C", ROOT, *args)


def inside(root, script, **options):
    """Runs a script with `root` as the root of a mount namespace, and of a PID namespace."""
    enter = """mount --bind "$0" "$0" && cd "$0" && mkdir -p proc sys dev old &&
        mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev &&
        pivot_root . old && exec "$@" """
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", enter, root]
    return run(*apart, *script, PATH="/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", **options)


def install(root, *packages):
    inside(root, ["apt-get", "install", "-y", "--no-install-recommends", *packages])


def copy(root, place):
    run("cp", "-a", root, place)
    return place


def bootstrap(root):
    """A minimal root, which finds Debian's packages as this machine does."""
    form = ["--format", "deb $(REPO_URI) $(RELEASE) main", "Identifier: Packages"]
    sources = run("apt-get", "indextargets", *form, "Origin: Debian").splitlines()
    mirror = next(line.split()[1] for line in sources if line.split()[2] == "bookworm")
    proxy = re.search("='(.*)'", run("apt-config", "shell", "P", "Acquire::http::Proxy"))
    # Nothing here has to survive a crash.
    (root / "etc/dpkg/dpkg.cfg.d").mkdir(parents=True)
    (root / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
    variables = {"http_proxy": proxy[1]} if proxy else {}
    run("debootstrap", "--variant=minbase", "bookworm", root, mirror, **variables)
    # Left out are a container's settings that make apt drop its downloads and its indices.
    others = shutil.ignore_patterns("sources.list*", "docker-clean", "docker-gzip-indexes")
    shutil.copytree("/etc/apt", root / "etc/apt", ignore=others, dirs_exist_ok=True)
    (root / "etc/apt/sources.list").write_text("".join(f"{s}\n" for s in dict.fromkeys(sources)))
    shutil.copy("/etc/hosts", root / "etc")
    if (own := Path("/usr/local/share/ca-certificates")).exists():
        shutil.copytree(own, root / own.relative_to("/"), dirs_exist_ok=True)
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    inside(root, ["sh", "-c", "apt-get clean && apt-get update"])
    return root


def unpack_source(place):
    """What `make dist` packs."""
    make("dist", f"BUILD={place}.dist")
    (archive,) = Path(f"{place}.dist").glob("*.tar.gz")
    with tarfile.open(archive) as source:
        source.extractall(archive.parent)
    return (archive.parent / archive.name.removesuffix(".tar.gz")).rename(place)


def build_debs(place):
    make("deb", f"BUILD={place}")
    return [*place.glob("deb/stacktally_*.deb"), *place.glob("deb/libstacktally[0-]*_*.deb")]


@dataclass
class Image:
    root: Path
    config: dict
    built: Path  # the folder in which the first stage has built


def build_image(debian, source, place):
    """Builds the Containerfile in a store of its own, where `debian` has the base image's name."""
    store = ["--root", place / "store", "--runroot", place / "run", "--storage-driver", "vfs"]
    recipe = source / "src/packaging/Containerfile"
    (base,) = set(re.findall(r"^FROM (\S+)", recipe.read_text(), re.M))

    def buildah(*args):
        return run("unshare", "--mount", "buildah", *store, *args).strip()

    empty = buildah("from", "scratch")
    run("cp", "-aT", debian, buildah("mount", empty))
    buildah("commit", "--rm", "--disable-compression", empty, f"docker.io/library/{base}")
    built = place / "built"
    built.mkdir()
    options = ["--pull-never", "--isolation=chroot", "--disable-compression", f"-v={built}:/build"]
    buildah("build", *options, "-f", recipe, "-t", "stacktally", source)
    root = Path(buildah("mount", buildah("from", "--pull-never", "stacktally")))
    config = json.loads(buildah("inspect", "--type=image", "stacktally"))["OCIv1"]["config"]
    return Image(root, config, built)
