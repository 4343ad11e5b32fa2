"""One round: a peer under a workload."""

import contextlib
import dataclasses
import json
import subprocess
from typing import Iterator, NamedTuple

from .peers import Peer
from .process import Command, Failure, pinned
from .report import Json
from .stage import GUEST_ADDRESSES, ORIGIN_ADDRESS, ORIGIN_HOST, ORIGIN_PORTS
from .workloads import IDLE, TLS_ROUTES, Route, Workload


class Sample(NamedTuple):
    figures: dict[str, float]
    legs: dict[str, str]  # what the client and the origin negotiated with the peer


class Load:
    """A run of bench-load, in the two steps that load/main.c describes."""

    def __init__(self, peer: Peer, workload: Workload, seconds: float) -> None:
        self._failure = Failure(f"{peer.name} failed at {workload.description}")
        self._process = subprocess.Popen(
            pinned(peer.stage.load_core, load_command(peer, workload, seconds)),
            env=peer.stage.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
        )

    def totals(self) -> Json:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        raise self._failure

    def proceed(self) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"\n")

    def finish(self) -> None:
        self.proceed()
        if self._process.wait() != 0:
            raise self._failure

    def close(self) -> None:
        with self._process:
            self._process.kill()


def measure(peer: Peer, workload: Workload, seconds: float) -> Sample:
    """Opening and closing the long-lived connections is left out."""
    with contextlib.ExitStack() as cleanup:
        if workload.route is Route.REDIRECTED:
            cleanup.enter_context(peer.stage.redirecting_to(peer.ports[workload.route]))
        if peer.crowded:
            cleanup.enter_context(_holding(peer, IDLE))
        load = cleanup.enter_context(contextlib.closing(Load(peer, workload, seconds)))
        warm = load.totals()
        cpu_before = peer.server.cpu_seconds()
        load.proceed()
        total = load.totals()
        cpu, memory = peer.server.cpu_seconds() - cpu_before, peer.server.resident_memory()
        load.finish()
        peer.expect(workload.route, total["requests"], total["connections"])
    peer.verify()

    requests = total["requests"] - warm["requests"]
    figures = {
        "cost": workload.cost(cpu, requests),
        "rate": workload.work(requests) / total["seconds"],
        "median_ms": total["median"] * 1000,
        "p99_ms": total["p99"] * 1000,
        "resident_mib": memory / 2**20,
    }
    legs = {"client": total["tls"], "origin": peer.stage.last_origin_leg()} if total["tls"] else {}
    return Sample(figures, legs)


def measure_idle(peer: Peer, workload: Workload) -> Sample:
    """The peer must be new, or it would reuse what earlier load has freed."""
    with _holding(peer, dataclasses.replace(workload, connections=64)):
        pass  # so that what the first connections set up once is not counted
    peer.verify()
    before = peer.server.resident_memory()
    with _holding(peer, workload):
        after = peer.server.resident_memory()
    peer.verify()
    growth = (after - before) / workload.connections
    return Sample({"cost": growth / 1024, "resident_mib": after / 2**20}, {})


@contextlib.contextmanager
def _holding(peer: Peer, workload: Workload) -> Iterator[None]:
    """Each connection carries a request before, and one after to show that it was kept."""
    with contextlib.closing(Load(peer, workload, seconds=0)) as load:
        load.totals()
        yield
        load.proceed()
        total = load.totals()
        load.finish()
    peer.expect(workload.route, total["requests"], total["connections"])


def load_command(peer: Peer, workload: Workload, seconds: float) -> Command:
    route = workload.route
    body = peer.stage.body_file(workload.body_bytes, workload.body_kind)
    if route is Route.REDIRECTED:
        way = [f"--proxy-address={ORIGIN_ADDRESS}", f"--proxy-port={ORIGIN_PORTS[route]}"]
    else:
        way = [f"--proxy-port={peer.ports[route]}"]
        if not peer.reverse:
            way.append("--absolute" if route is Route.PLAIN else "--connect")
    return [
        peer.stage.programs / "bench-load", *way,
        f"--source={GUEST_ADDRESSES[1]}",
        f"--host={ORIGIN_HOST}",
        f"--port={ORIGIN_PORTS[route]}",
        f"--path=/{body.name}",
        f"--expect={body}",
        f"--connections={workload.connections}",
        *([f"--milliseconds={max(1, round(seconds * 1000))}"] if seconds else []),
        *([f"--ca={peer.ca_file}"] if route in TLS_ROUTES else []),
        *([f"--streams={workload.streams}"] if workload.streams else []),
        *(["--reconnect"] if workload.reconnect else []),
    ]
