"""What is measured. A new row is a new workload."""

import enum
from dataclasses import dataclass
from typing import Any


class Route(enum.Enum):
    """As a forward proxy sees it. A reverse proxy gets the same with no CONNECT."""

    PLAIN = enum.auto()  # absolute-form HTTP
    INSPECTED = enum.auto()  # CONNECT, TLS with the proxy's leaf, and a secret added
    HTTP2 = enum.auto()  # the same in HTTP/2, to an origin that offers it too
    TUNNEL = enum.auto()  # CONNECT, then HTTP that the proxy does not read
    REDIRECTED = enum.auto()  # the client dials the origin, and nftables sends it to the proxy


TLS_ROUTES = (Route.INSPECTED, Route.HTTP2)
IDLE_TUNNELS = 5000


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    route: Route
    body_bytes: int = 1024
    body_kind: str = "random"
    connections: int = 64
    streams: int = 0  # at once on each connection, in HTTP/2
    reconnect: bool = False  # a new connection for each request
    per_gigabyte: bool = False  # and not per request
    idle: bool = False  # the cost is the memory of a connection at rest
    target: float = 1.0  # the most that proxyd's cost may be, over the better peer's

    @property
    def unit(self) -> str:
        return "KiB" if self.idle else "s/GB" if self.per_gigabyte else "µs"

    @property
    def rate_unit(self) -> str:
        return "GB/s" if self.per_gigabyte else "requests/s"

    def work(self, requests: int) -> float:
        return requests * self.body_bytes / 1e9 if self.per_gigabyte else requests

    def cost(self, cpu_seconds: float, requests: int) -> float:
        return cpu_seconds / self.work(requests) * (1 if self.per_gigabyte else 1e6)


def made_up_domain(number: int) -> str:
    """Distinct, and in no order that would favour an index."""
    return f"h{number * 2654435761 % 2**32:08x}.d{number % 1000}.test"


BULK: dict[str, Any] = {"body_bytes": 64 * 1024 * 1024, "connections": 1, "per_gigabyte": True}
IDLE = Workload(
    "idle", f"memory of an idle tunnel, {IDLE_TUNNELS:,} held", Route.TUNNEL,
    connections=IDLE_TUNNELS, idle=True, target=0.75,
)

WORKLOADS = (
    Workload("plain", "a plain keep-alive request", Route.PLAIN),
    Workload("inspected", "an inspected request, HTTP/1.1", Route.INSPECTED),
    Workload("http2", "an inspected request, HTTP/2", Route.HTTP2, connections=8, streams=8),
    Workload("bulk", "a gigabyte through a tunnel", Route.TUNNEL, **BULK),
    Workload("bulk-inspected", "a gigabyte inspected", Route.INSPECTED, **BULK),
    Workload("handshake", "a new inspected connection", Route.INSPECTED, reconnect=True),
    Workload("tunnel", "a new tunnel and one request", Route.TUNNEL, reconnect=True, target=1.2),
    Workload("redirected", "the same, redirected", Route.REDIRECTED, reconnect=True, target=1.2),
    IDLE,
    Workload("workers", "a request with two workers", Route.PLAIN, target=1.15),
    Workload("sandboxes", "a request with 1,000 sandboxes", Route.PLAIN, target=1.15),
    Workload("crowd", f"a request beside {IDLE_TUNNELS:,} idle tunnels", Route.PLAIN, target=1.15),
)
