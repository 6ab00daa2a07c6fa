"""The machines that QEMU emulates, and which of init.sh's cases each runs."""

from dataclasses import dataclass

import pytest
from initramfs import make_initramfs

from kernels.emulator import KERNELS, emulate, fetch

CORE = "check stacks waits targets dumps host files"


@dataclass
class Guest:
    kernel: str
    cases: str
    smp: str = "1"
    cpu: str = "qemu64"
    memory: str = "768M"

    @property
    def arch(self):
        return KERNELS[self.kernel][1]

    @property
    def clock(self):
        """One that counts instructions skips sleeps, and no busy host can disturb it.

        With it, QEMU 7.2 cannot run a second CPU.
        """
        return ["-icount", "shift=0,sleep=off", "-rtc", "clock=vm"] if self.smp == "1" else []


# The slowest come first, so that the last two end together.
GUESTS = {
    "arm64-16k": Guest(
        "6.12-arm64-16k", f"{CORE} wall signing perf_data", cpu="max,pauth-impdef=on,sve=off"
    ),
    "arm64": Guest(
        "6.1-arm64",
        f"{CORE} probes slices cycles listing java node languages",
        cpu="neoverse-n1",
        memory="1G",
    ),
    "5.10": Guest("5.10", f"{CORE} probes slices wall java node erlang languages btf", memory="1G"),
    "6.1": Guest("6.1", f"cgroup_v1 {CORE} lockdown"),
    "6.12": Guest("6.12", f"{CORE} namespace hidden rate"),
    "newest": Guest("newest", f"{CORE} probes clock"),
    "64-cpus": Guest("6.1", "crowd", smp="64", memory="2G"),
    "160-possible-cpus": Guest("6.1", "offline hotplug", smp="3,maxcpus=160", memory="2G"),
}


def of_case(case):
    names = [name for name, guest in GUESTS.items() if not case or case in guest.cases.split()]
    assert names
    return pytest.mark.parametrize("guest", names, indirect=True)


def boot(guest, userland, scratch):
    initramfs = make_initramfs(userland, fetch(guest.kernel), scratch, guest.cases.split())
    options = ["-cpu", guest.cpu, "-smp", guest.smp, *guest.clock, "-initrd", initramfs]
    # The kernel's defences against speculation slow it down, and QEMU does not speculate.
    parameters = f"mitigations=off cases={','.join(guest.cases.split())}"
    results = emulate(guest.kernel, ["-m", guest.memory, *options], parameters, scratch)
    initramfs.unlink()
    return results
