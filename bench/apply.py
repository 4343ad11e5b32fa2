"""The time and memory that a large policy file takes to apply, while requests keep coming."""

import http.client
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from .peers import Postern
from .process import PATIENCE, Failure
from .report import Json
from .section import Run
from .stage import ORIGIN_HOST, ORIGIN_PORTS, Stage
from .workloads import Route, made_up_domain

NAME = "apply"
BODY_BYTES = 1024
PORT = 3129
PAUSE = 0.02  # seconds between requests

# What comes before the entries, and each of them.
SHAPES = {
    "one rule": ("  - decision: deny\n    resources:\n", "      - {}\n"),
    "a rule each": ("", "  - {{decision: deny, resources: [{}]}}\n"),
}


class Fresh(Postern):
    """A daemon for one figure, so that its peak memory is that of one file."""

    ports = {Route.PLAIN: PORT}

    def __init__(self, stage: Stage, name: str) -> None:
        self.name = name
        super().__init__(stage)


def measure(run: Run) -> list[Json]:
    """Each shape at a tenth of --entries, and at all of them."""
    sizes = (run.arguments.entries // 10, run.arguments.entries)
    run.stage.body_file(BODY_BYTES)
    return [_run(run.stage, shape, size) for shape in SHAPES for size in sizes]


def describe(results: list[Json]) -> list[str]:
    return [
        "Applying {entries:,} entries, {shape}, once: {seconds:.2f} s, proxyd's peak "
        "{peak_mib:.0f} MiB; slowest of {requests} requests {slowest_request_ms:.0f} ms"
        .format(**result) for result in results
    ]


def _lines(shape: str, entries: int) -> Iterator[str]:
    head, entry = SHAPES[shape]
    yield f"name: large\nrules:\n{head}"
    for number in range(entries):
        yield entry.format(made_up_domain(number))


def _run(stage: Stage, shape: str, entries: int) -> Json:
    print(f"{NAME}: {entries} entries, {shape}", file=sys.stderr)
    daemon = Fresh(stage, f"{NAME}-{shape}-{entries}".replace(" ", "-"))
    file = daemon.folder / "policy.yaml"
    with file.open("w") as out:
        out.writelines(_lines(shape, entries))
        out.write(f"tests: [{{target: {ORIGIN_HOST}, expect: allow}}]\n")
    seconds, waits = _apply_under_traffic(daemon, file)
    memory = daemon.server.peak_memory()
    if "Denied by local rule" not in _check(daemon, made_up_domain(entries - 1)):
        raise Failure("the file's last entry is not in force")
    daemon.server.stop()
    return {
        "shape": shape, "entries": entries, "seconds": seconds, "peak_mib": memory / 2**20,
        "requests": len(waits), "slowest_request_ms": max(waits) * 1000,
    }


def _check(daemon: Postern, host: str) -> str:
    command = daemon.policyctl_command("check", "network", host)
    return subprocess.run(command, capture_output=True, text=True).stdout


def _apply_under_traffic(daemon: Postern, file: Path) -> tuple[float, list[float]]:
    start = time.perf_counter()
    waits: list[float] = []
    command = daemon.policyctl_command("apply", str(file))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as apply:
        while not waits or apply.poll() is None:
            waits.append(_request())
            time.sleep(PAUSE)
    if apply.returncode != 0:
        raise Failure(f"{file.name} did not apply")
    return time.perf_counter() - start, waits


def _request() -> float:
    start = time.perf_counter()
    proxy = http.client.HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE)
    proxy.request("GET", f"http://{ORIGIN_HOST}:{ORIGIN_PORTS[Route.PLAIN]}/{BODY_BYTES}")
    response = proxy.getresponse()
    if response.status != 200 or len(response.read()) != BODY_BYTES:
        raise Failure(f"a request got {response.status} while the file was applied")
    proxy.close()
    return time.perf_counter() - start
