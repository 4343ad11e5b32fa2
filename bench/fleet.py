"""From a publish to enforcement on three nodes, and what a node asks of a three-member etcd."""

import contextlib
import json
import os
import re
import select
import socket
import subprocess
import time
from typing import Callable, Sequence

from tests.e2e.harness.client import Client
from tests.e2e.harness.etcd import KEY, PORT, Cluster, Member, encode
from tests.e2e.harness.org import allow, deny, document
from tests.e2e.harness.waiting import wait_until

from .peers import Postern
from .process import PATIENCE, Failure, output_of
from .report import Json, format_columns, format_spread, spread
from .section import Run
from .stage import ORIGIN_HOST, ORIGIN_PORTS, Stage
from .workloads import Route

NAME = "fleet"
NODE_PORTS = (3201, 3202, 3203)
HOSTS = 1000  # that the document allows
IDLE_SECONDS = 26  # every node checks on its member within this
TARGET = f"{ORIGIN_HOST}:{ORIGIN_PORTS[Route.PLAIN]}"
TIMES = {
    "plain_watch_ms": "from a write to three plain watches' first byte",
    "enforcement_ms": "from that write to three nodes' closed connections",
    "command_ms": "from starting `org publish` to the same",
}


class Node(Postern):
    def __init__(self, stage: Stage, port: int, settings: tuple[str, ...]) -> None:
        self.name = f"{NAME}-{port}"
        self.ports = {Route.PLAIN: port}
        self.cores = len(os.sched_getaffinity(0))
        self.extra_settings = settings
        super().__init__(stage)

    def serial(self) -> object:
        return self.operate("status", {})["governance"].get("serial")


class Fleet:
    def __init__(self, stage: Stage, cleanup: contextlib.ExitStack) -> None:
        self.stage = stage
        self.etcd = Cluster(stage.folder / "etcd", 3)
        cleanup.callback(self.etcd.kill)
        self.etcd.start()
        self.key, self.envelope = stage.folder / "org.key", stage.folder / "org.signed"
        self.program = str(stage.programs / "policyctl")
        output_of([self.program, "org", "keygen", self.key], stage.environment)
        self.serial = 0
        self.nodes: list[Node] = []
        self.allow()
        settings = (f"org.source={self.etcd.url()}", f"org.key={self.key}.pub")
        for port in NODE_PORTS:
            self.nodes.append(Node(stage, port, settings))
            cleanup.callback(self.nodes[-1].close)
        self.settle()

    def sign(self, *rules: Json) -> bytes:
        self.serial += 1
        hosts = allow(ORIGIN_HOST, *(f"host-{n}.example.test:443" for n in range(HOSTS)))
        draft = self.stage.folder / "org.json"
        draft.write_text(json.dumps(document(self.serial, hosts, *rules)))
        command = [self.program, "org", "sign", f"--key={self.key}", f"--output={self.envelope}"]
        output_of([*command, draft], self.stage.environment)
        return self.envelope.read_bytes()

    def settle(self) -> None:
        wait_until(lambda: all(node.serial() == self.serial for node in self.nodes), "the nodes")

    def allow(self) -> None:
        self.etcd.put(self.sign())
        self.settle()

    def load(self) -> tuple[int, int, int]:
        """Requests so far, and the bytes sent and received on connections that are open now."""
        requests = sum(member.metric("grpc_server_started_total") for member in self.etcd.members)
        listing = output_of(
            ["ss", "-tinpOH", "state", "established", f"dport = :{PORT}"], self.stage.environment
        )
        # Each member's gateway is a client of that member too.
        sockets = "\n".join(line for line in listing.splitlines() if '"etcd"' not in line)
        sent, received = (
            sum(map(int, re.findall(rf"\bbytes_{way}:(\d+)", sockets)))
            for way in ("sent", "received")
        )
        return requests, sent, received


def measure(run: Run) -> Json:
    run.versions.add(output_of(["etcd", "--version"], run.stage.environment).splitlines()[0])
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        run.stage.unpin()
        fleet = Fleet(run.stage, cleanup)
        costs = {
            "publish": _cost(fleet, fleet.allow, own_requests=1),
            "idle": _cost(fleet, lambda: time.sleep(IDLE_SECONDS)),
        }
        size = fleet.envelope.stat().st_size
        rounds = [(*_time_write(fleet), _time_command(fleet)) for _ in range(run.rounds)]
    return {
        "envelope_bytes": size, "idle_seconds": IDLE_SECONDS, **costs,
        **{key: spread(times) for key, times in zip(TIMES, zip(*rounds))},
    }


def describe(result: Json) -> list[str]:
    cost = "{requests:.1f} requests, {bytes_sent:,.0f} bytes sent, {bytes_received:,.0f} received"
    return [
        f"A fleet on etcd, with an envelope of {result['envelope_bytes']:,} bytes:",
        *format_columns([
            *((f"{words} (ms)", format_spread(result[key])) for key, words in TIMES.items()),
            ("a node, for one publish", cost.format(**result["publish"])),
            (f"a node, idle for {result['idle_seconds']} s", cost.format(**result["idle"])),
        ]),
    ]


def _cost(fleet: Fleet, action: Callable[[], None], own_requests: int = 0) -> Json:
    before = fleet.load()
    action()
    requests, sent, received = (after - start for start, after in zip(before, fleet.load()))
    if requests <= own_requests or min(sent, received) <= 0:
        raise Failure("the nodes' requests to etcd could not be counted")
    totals = {"requests": requests - own_requests, "bytes_sent": sent, "bytes_received": received}
    return {key: total / len(fleet.nodes) for key, total in totals.items()}


def _open_tunnels(fleet: Fleet, cleanup: contextlib.ExitStack) -> list[socket.socket]:
    fleet.allow()
    tunnels = [Client(("127.0.0.1", port)) for port in NODE_PORTS]
    path = f"/{fleet.stage.body_file(1).name}"
    for tunnel in tunnels:
        cleanup.callback(tunnel.drop)
        if tunnel.connect(TARGET).status != 200 or tunnel.get(path).status != 200:
            raise Failure(f"a node does not reach {TARGET}")
    return [tunnel.socket for tunnel in tunnels]


def _watch(member: Member, cleanup: contextlib.ExitStack) -> socket.socket:
    connection = cleanup.enter_context(contextlib.closing(member.connect()))
    request = {"create_request": {"key": encode(KEY.encode())}}
    connection.request("POST", "/v3/watch", json.dumps(request))
    response = cleanup.enter_context(connection.getresponse())
    if b'"created":true' not in response.readline():
        raise Failure("etcd made no watch")
    return connection.sock


def _wait_for(start: float, *groups: Sequence[socket.socket]) -> list[float]:
    """For each group, the milliseconds until all its sockets had something to read."""
    times: dict[socket.socket, float] = {}
    while waiting := [each for group in groups for each in group if each not in times]:
        ready = select.select(waiting, [], [], PATIENCE)[0]
        if not ready:
            raise Failure("a publish did not reach every node and watch")
        times |= dict.fromkeys(ready, (time.perf_counter() - start) * 1000)
    return [max(times[each] for each in group) for group in groups]


def _time_write(fleet: Fleet) -> list[float]:
    with contextlib.ExitStack() as cleanup:
        tunnels = _open_tunnels(fleet, cleanup)
        watches = [_watch(member, cleanup) for member in fleet.etcd.members]
        pair = {"key": encode(KEY.encode()), "value": encode(fleet.sign(deny(ORIGIN_HOST)))}
        writer = cleanup.enter_context(contextlib.closing(fleet.etcd.leader().connect()))
        body = json.dumps(pair)
        _check_quiet([*watches, *tunnels])
        start = time.perf_counter()
        writer.request("POST", "/v3/kv/put", body)
        times = _wait_for(start, watches, tunnels)
        fleet.settle()
    return times


def _time_command(fleet: Fleet) -> float:
    with contextlib.ExitStack() as cleanup:
        tunnels = _open_tunnels(fleet, cleanup)
        fleet.sign(deny(ORIGIN_HOST))
        command = [
            fleet.program, "org", "publish", str(fleet.envelope), f"--to={fleet.etcd.url()}",
            f"--public-key={fleet.key}.pub",
        ]
        _check_quiet(tunnels)
        start = time.perf_counter()
        with subprocess.Popen(command, env=fleet.stage.environment, stdout=subprocess.DEVNULL):
            elapsed, = _wait_for(start, tunnels)
        fleet.settle()
    return elapsed


def _check_quiet(sockets: Sequence[socket.socket]) -> None:
    if select.select(sockets, [], [], 0)[0]:
        raise Failure("a connection stirred before the publish")
