from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity

import pytest
from guests import GUESTS, boot
from initramfs import Amd64, Arm64, Userland

from kernels.emulator import fetch


@pytest.fixture(scope="session")
def booting(request, tmp_path_factory):
    """Runs the guests that the chosen tests need, one on each CPU."""
    chosen = {item.callspec.params["guest"] for item in request.session.items}
    guests = {name: guest for name, guest in GUESTS.items() if name in chosen}
    systems = {"amd64": Amd64, "arm64": Arm64}
    folders = {name: tmp_path_factory.mktemp(f"{name}-") for name in guests}
    homes = {arch: tmp_path_factory.mktemp(f"userland-{arch}-") for arch in systems}
    with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
        userlands = {
            arch: pool.submit(lambda arch: Userland(systems[arch](), homes[arch]), arch)
            for arch in {guest.arch for guest in guests.values()}
        }
        list(pool.map(fetch, {guest.kernel for guest in guests.values()}))
        yield {
            name: pool.submit(boot, guest, userlands[guest.arch].result(), folders[name])
            for name, guest in guests.items()
        }


@pytest.fixture
def guest(request, booting):
    return booting[request.param].result()
