"""Programs that the benchmark starts, each pinned to a core."""

import contextlib
import ctypes
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Mapping, Optional, Sequence, Union

PATIENCE = 30  # seconds

Command = Sequence[Union[str, Path]]
Cores = Union[int, str]  # one, or a list as taskset takes it


class Failure(Exception):
    """The run can give no figure that deserves trust."""


def pinned(core: Cores, command: Command) -> Command:
    return ["taskset", "--cpu-list", str(core), *command]


def output_of(command: Command, environment: Mapping[str, str]) -> str:
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise Failure(f"{Path(command[0]).name} failed: {result.stderr.strip()}")
    return result.stdout


class Server:
    def __init__(
        self, command: Command, core: Cores, environment: Mapping[str, str], log_file: Path
    ) -> None:
        self._name = command[0]
        self._log_file = log_file
        with log_file.open("a") as log:
            self._process = subprocess.Popen(
                pinned(core, command), env=environment, stdout=log, stderr=log
            )

    def wait_for_port(self, address: str, port: int) -> None:
        self.wait_for_socket(socket.AF_INET, (address, port))

    def wait_for_socket(self, family: int, address: Union[str, tuple[str, int]]) -> None:
        deadline = time.monotonic() + PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket(family) as probe:
                if probe.connect_ex(address) == 0:
                    return
            time.sleep(0.05)
        raise Failure(f"{self._name} did not start:\n{self._log_file.read_text()}")

    def cpu_seconds(self) -> float:
        """User and kernel time of all its threads and helpers."""
        return sum(map(_cpu_seconds, _family(self._process.pid)))

    def peak_memory(self) -> int:
        """The most bytes that it has had resident."""
        return _memory(self._process.pid, "VmHWM")

    def resident_memory(self) -> int:
        """The bytes that it and its helpers have resident now."""
        return sum(_memory(pid, "VmRSS") for pid in _family(self._process.pid))

    def reload(self) -> None:
        self._process.send_signal(signal.SIGHUP)

    def exit_code(self) -> Optional[int]:
        """None while it runs."""
        return self._process.poll()

    def stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE)
        self._process.kill()
        self._process.wait()


def _memory(pid: int, key: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{key}:")[2].split()[0]) * 1024


def _family(pid: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def _cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise Failure(f"process {pid} ended during a measurement")
    return time.clock_gettime(clock.value)
