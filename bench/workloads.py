"""What is measured. A new row is a new workload."""

import enum
from dataclasses import dataclass


class Route(enum.Enum):
    PLAIN = enum.auto()  # absolute-form HTTP
    INSPECTED = enum.auto()  # CONNECT, TLS with the proxy's leaf, and a secret added
    TUNNEL = enum.auto()  # CONNECT, then HTTP that the proxy does not read


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    route: Route
    body_bytes: int = 1024
    body_kind: str = "random"
    connections: int = 64
    reconnect: bool = False  # a new connection for each request
    per_gigabyte: bool = False  # and not per request

    @property
    def unit(self) -> str:
        return "s/GB" if self.per_gigabyte else "µs"

    def cost(self, cpu_seconds: float, requests: int) -> float:
        if self.per_gigabyte:
            return cpu_seconds / (requests * self.body_bytes / 1e9)
        return cpu_seconds * 1e6 / requests


WORKLOADS = (
    Workload("plain", "a plain request", Route.PLAIN),
    Workload("inspected", "an inspected request", Route.INSPECTED),
    Workload("tunnel", "a new tunnel with one request", Route.TUNNEL, reconnect=True),
    Workload(
        "bulk", "a gigabyte through a tunnel", Route.TUNNEL,
        body_bytes=64 * 1024 * 1024, connections=1, per_gigabyte=True,
    ),
)
