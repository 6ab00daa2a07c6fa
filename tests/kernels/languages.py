"""PHP, Ruby, Perl and Erlang for a guest, in a root of their own.

They are Debian 13's, since the end-to-end tests have Debian 12's.
"""

import re
import shutil
from pathlib import Path

from harness.beam import Erlang
from harness.programs import WORKLOADS, sh
from kernels.emulator import unpacked

PACKAGES = "php-cli", "ruby", "perl", "libcrypt-dev"
SCRIPTING = [
    *["usr/bin/php8.4", "usr/lib/php/*/opcache.so", "usr/share/zoneinfo/UTC"],
    *["usr/bin/ruby3.3", "usr/lib/*/ruby/*/zlib.so", "usr/lib/*/ruby/*/enc/encdb.so"],
    *["usr/bin/perl", "usr/lib/*/perl-base/*.pm", "usr/lib/*/perl-base/List/*"],
    *["usr/lib/*/perl-base/auto/List/*/*", "usr/lib/*/perl-base/Exporter/*"],
    *["usr/share/perl/*/experimental.pm", "usr/share/perl/*/version.pm"],
    *["usr/share/perl/*/version/*.pm", "usr/share/perl/*/warnings/*.pm"],
]
ERLANG = [
    *[
        "erts-*/bin/beam.smp",
        "erts-*/bin/erl_child_setup",
        "erts-*/bin/erlexec",
        "erts-*/bin/inet_gethost",
    ],
    *["bin/no_dot_erlang.boot", "lib/kernel-*/ebin/*", "lib/stdlib-*/ebin/*"],
]


def copy_with_libraries(packages, patterns, root):
    wanted = [path for pattern in patterns for path in packages.glob(pattern)]
    for path in wanted:
        copy = root / path.relative_to(packages)
        if copy.exists():
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        if copy.read_bytes().startswith(b"\x7fELF"):
            headers = sh("readelf", "-dl", copy)
            wanted += [packages / "usr" / x for x in re.findall(r"interpreter: /(.*)]", headers)]
            for name in re.findall(r"Shared library: \[(.*)]", headers):
                wanted += packages.glob(f"usr/lib/*-linux-gnu/{name}")


def add_erlang(packages, root):
    copy_with_libraries(packages, [f"usr/lib/erlang/{pattern}" for pattern in ERLANG], root)
    erlang = Erlang("/usr/bin/erl")
    erlang.tour(root)
    (root / str(erlang)).rename(root / "beam")


def add_languages(userland, top):
    system, root = userland.system, top / "languages"
    has_erlang = system.arch == "amd64"
    wanted = [*PACKAGES, *["erlang-base"] * has_erlang]
    packages = unpacked(f"languages-{system.arch}", "trixie", system.arch, *wanted)
    copy_with_libraries(packages, SCRIPTING, root)
    for name in ("lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("php", "ruby", "perl"):
        shutil.copytree(WORKLOADS / name, root / name)
    headers = next(packages.glob("usr/lib/*/perl/*/CORE"))
    flags = "-shared", "-fPIC", "-D_REENTRANT", f"-I{headers}", f"-idirafter{packages}/usr/include"
    for name in ("ruby", "perl"):
        bridge = userland.compile(f"{name}/bridge.so", WORKLOADS / name / "bridge.c", *flags)
        shutil.copy(bridge, root / name)
    if has_erlang:
        add_erlang(packages, root)
    shutil.copy(Path(__file__).with_name("languages.sh"), root / "tours.sh")
    (root / "bin").mkdir()
    shutil.copy(userland.root / "bin/busybox", root / "bin/sh")
