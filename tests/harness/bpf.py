"""The BPF objects of a running process, on x86-64."""

import contextlib
import ctypes
import os
import struct
from pathlib import Path

SYS_BPF, SYS_PIDFD_GETFD = 321, 438
LOOKUP, UPDATE, DELETE, NEXT_KEY, GET_INFO = 1, 2, 3, 4, 15


def syscall(*args):
    result = ctypes.CDLL(None, use_errno=True).syscall(*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def descriptors_with(pid, text):
    """Those whose fdinfo holds the text."""
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if text in info.read_text():
                yield int(info.name)


@contextlib.contextmanager
def borrowed(pid, theirs):
    pidfd = os.pidfd_open(pid)
    ours = syscall(SYS_PIDFD_GETFD, pidfd, theirs, 0)
    try:
        yield ours
    finally:
        os.close(ours)
        os.close(pidfd)


def map_call(command, fd, *buffers):
    addresses = [ctypes.addressof(each) if each else 0 for each in buffers]
    attributes = struct.pack(f"I{len(addresses)}Q", fd, *addresses)
    syscall(SYS_BPF, command, attributes, len(attributes))


def map_name(fd):
    info = ctypes.create_string_buffer(40)
    attributes = struct.pack("IIQ", fd, len(info), ctypes.addressof(info))
    syscall(SYS_BPF, GET_INFO, ctypes.create_string_buffer(attributes), len(attributes))
    return info.raw[24:].rstrip(b"\0").decode()


@contextlib.contextmanager
def map_named(pid, name):
    with contextlib.ExitStack() as stack:
        maps = (stack.enter_context(borrowed(pid, n)) for n in descriptors_with(pid, "\nmap_type:"))
        yield next(fd for fd in maps if map_name(fd) == name)


def count_entries(pid, name):
    """Of a process's hash map."""
    keys, key = set(), ctypes.create_string_buffer(256)
    with map_named(pid, name) as fd, contextlib.suppress(FileNotFoundError):
        while True:
            map_call(NEXT_KEY, fd, key if keys else None, key)
            keys.add(key.raw)
    return len(keys)


@contextlib.contextmanager
def entry_hidden(pid, name):
    """Takes the only entry of a process's hash map out for a while."""
    with map_named(pid, name) as fd:
        key, value = ctypes.create_string_buffer(256), ctypes.create_string_buffer(256)
        map_call(NEXT_KEY, fd, None, key)
        map_call(LOOKUP, fd, key, value)
        map_call(DELETE, fd, key)
        yield
        map_call(UPDATE, fd, key, value)
