"""One figure: a peer's CPU time for a unit of a workload."""

import json
import subprocess

from .peers import Peer
from .process import Command, Failure, pinned
from .stage import ORIGIN_HOST, ORIGIN_PORTS
from .workloads import Route, Workload


def measure(peer: Peer, workload: Workload, seconds: float) -> float:
    """Opening and closing the long-lived connections is left out: see load.c."""
    readings = []
    with subprocess.Popen(
        pinned(peer.stage.load_core, _load_command(peer, workload, seconds)),
        env=peer.stage.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
    ) as load:
        assert load.stdin and load.stdout
        for line in load.stdout:
            readings.append((json.loads(line), peer.server.cpu_seconds()))
            load.stdin.write(b"\n")
    if load.returncode != 0:
        raise Failure(f"{peer.name} failed at {workload.description}")

    (warm, cpu_before), (total, cpu_after) = readings
    peer.verify(workload.route, total["requests"], total["connections"])
    return workload.cost(cpu_after - cpu_before, total["requests"] - warm["requests"])


def _load_command(peer: Peer, workload: Workload, seconds: float) -> Command:
    body = peer.stage.body_file(workload.body_bytes, workload.body_kind)
    route_flags: dict[Route, list[str]] = {
        Route.PLAIN: [],
        Route.TUNNEL: ["--connect"],
        Route.INSPECTED: ["--connect", f"--ca={peer.ca_file}"],
    }
    return [
        peer.stage.programs / "bench-load",
        f"--proxy-port={peer.ports[workload.route]}",
        f"--host={ORIGIN_HOST}",
        f"--port={ORIGIN_PORTS[workload.route]}",
        f"--path=/{body.name}",
        f"--expect={body}",
        f"--connections={workload.connections}",
        f"--milliseconds={max(1, round(seconds * 1000))}",
        *route_flags[workload.route],
        *(["--reconnect"] if workload.reconnect else []),
    ]
