"""Keeps traffic off the machine's network, and the machine's settings out of the programs."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path
from typing import Iterator

CLONE_NEWNS = 0x20000
CLONE_NEWUTS = 0x4000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def _unshare(flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"unshare: {os.strerror(code)}")


def gain_privilege() -> None:
    """Becomes root of a new user namespace, unless root already. Needs a single thread."""
    user, group = os.geteuid(), os.getegid()
    if user == 0:
        return
    _unshare(CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def enter_new_network() -> None:
    """Moves this thread, and what it starts from now on, to a network of loopback alone."""
    _unshare(CLONE_NEWNET)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def take_host_name(name: str) -> None:
    """Gives the name to this thread, and what it starts from now on. The machine keeps its own."""
    _unshare(CLONE_NEWUTS)
    socket.sethostname(name)


@contextlib.contextmanager
def small_disk(folder: Path, size: int) -> Iterator[None]:
    """Mounts a tmpfs that only this thread sees, and what it starts from now on."""
    _unshare(CLONE_NEWNS)
    subprocess.check_call(["mount", "--make-rprivate", "/"])
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "none", folder])
    try:
        yield
    finally:
        subprocess.check_call(["umount", "--lazy", folder])


def clean_environment(home: Path) -> dict[str, str]:
    """An environment with no proxy or CA variable, whatever the caller's holds."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
