"""Faults from inside the programs, by the library that faults.c makes."""

import contextlib
import ctypes
import mmap
import subprocess
from pathlib import Path
from typing import Iterator

from .postern import Postern


class Orders(ctypes.Structure):
    """As in faults.c."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("worker_allocations", "other_allocations", "writes", "accepts",
                     "listener_watches", "connection_watches", "clock_seconds")
    ]


def build_library(folder: Path) -> Path:
    library = folder / "faults.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.check_call(["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source])
    return library


class Faults:
    """Preloads the library into every program that `postern` starts from now on."""

    def __init__(self, postern: Postern, library: Path) -> None:
        path = postern.folder / "orders"
        path.write_bytes(bytes(ctypes.sizeof(Orders)))
        with path.open("r+b") as file:
            self.orders = Orders.from_buffer(mmap.mmap(file.fileno(), 0))
        self._environment = postern.environment
        self._environment.update(LD_PRELOAD=str(library), FAULT_ORDERS=str(path))
        self._environment["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
        self.left = 0  # of the latest countdown; none if its fault came

    @contextlib.contextmanager
    def at(self, kind: str, number: int) -> Iterator[None]:
        """Brings the fault at the `number`th event of that kind, counted from 1."""
        setattr(self.orders, kind, number)
        try:
            yield
        finally:
            self.left = max(getattr(self.orders, kind), 0)
            setattr(self.orders, kind, 0)

    def spare_new_programs(self) -> None:
        """Leaves the running daemon as the only one that takes orders."""
        del self._environment["FAULT_ORDERS"]

    def jump(self, seconds: int) -> None:
        self.orders.clock_seconds += seconds
