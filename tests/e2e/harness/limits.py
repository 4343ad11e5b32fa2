"""What tests of limits share."""

import contextlib
from typing import Iterator

from .postern import Postern
from .wire import Message

KIB = 1024
MIB = 1024 * KIB


def counter(proxy: Postern, name: str) -> int:
    return int(proxy.json("status")["counters"][name])


def assert_refused(response: Message, status: int, setting: str) -> None:
    assert response.status == status
    assert setting in response.text


@contextlib.contextmanager
def running_within(postern: Postern, growth: int) -> Iterator[Postern]:
    """Starts the daemon and caps the growth of its peak memory. ASan rules out RLIMIT_AS."""
    postern.environment["ASAN_OPTIONS"] += ":quarantine_size_mb=1"
    postern.start()
    before = postern.peak_memory()
    yield postern
    assert postern.peak_memory() - before < growth
