"""The slow steps, each made once, and begun as soon as those that it names as parameters are done."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import newcomer
import nodes
import roots

from harness.programs import compile_to
from kernels.emulator import fetch


def split(place):
    return compile_to(place / "split", "split.c", "-static")


def debian(place):
    return roots.bootstrap(place)


def source(place):
    return roots.unpack_source(place)


def debs(place):
    return roots.build_debs(place)


def image(place, debian, source):
    return roots.build_image(debian, source, place)


def after_readme(place, debian, source, image):
    """The image's first stage has compiled this source in such a root, and its objects are taken."""
    roots.copy(source, roots.copy(debian, place) / "source")
    roots.copy(image.built, place / "source/build")
    roots.install(place, "make", "sudo")
    roots.inside(place, ["sh", "-c", f"cd /source && {roots.README_COMMANDS[0]}"])
    return place


def with_debs(place, debian, debs, split):
    """A fresh root with the packages, and only what they depend on."""
    roots.copy(debian, place)
    roots.run("cp", *debs, split, place)
    roots.install(place, *(f"/{deb.name}" for deb in debs))
    return place


def server(place, with_debs):
    return nodes.add_server(roots.copy(with_debs, place))


def after_setup(place, server, source):
    return newcomer.set_up(roots.copy(server, place), source)


def disk(place, server, image, split):
    return nodes.make_disk(roots.copy(server, place), image, split, place.with_suffix(".ext4"))


def boot(name, place, disk):
    return nodes.boot(name, disk, place)


STEPS = [split, debian, source, debs, image, after_readme, with_debs, server, after_setup, disk]
JOBS = {step.__name__: step for step in STEPS}
JOBS |= {f"node-{name}": partial(boot, name) for name in nodes.NODES}


class Jobs(ThreadPoolExecutor):
    def __init__(self, folder):
        super().__init__(len(JOBS) + len(nodes.NODES))
        self.folder, self.begun = folder, {}

    def begin(self, name):
        if name not in self.begun:
            if name.startswith("node-"):
                self.submit(fetch, nodes.NODES[name.removeprefix("node-")][0])
            _, *parameters = inspect.signature(JOBS[name]).parameters
            needs = [self.begin(parameter) for parameter in parameters]
            self.begun[name] = self.submit(
                lambda: JOBS[name](self.folder / name, *[need.result() for need in needs])
            )
        return self.begun[name]
