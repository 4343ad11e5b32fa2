"""The proxyd that is soaked: its settings, sandboxes and rules, and its level at rest."""

import contextlib
import http.client
import time
from typing import NamedTuple

from ..peers import Postern
from ..process import PATIENCE, Failure
from ..stage import GUEST_ADDRESSES, ORIGIN_HOST, ORIGIN_PORTS, SECRET, SECRET_FIELD, Stage
from ..workloads import Route
from .origins import FAULTY, FORBIDDEN, OUTAGE, PORT, SILENT, TRAP_PORT, WATCHED

PROXY = ("127.0.0.1", Postern.ports[Route.PLAIN])
DNS = ("127.0.0.1", 5353)
METRICS = ("127.0.0.1", 9464)

# Each sandbox is known by its address. bench-load's are the steady one's.
STEADY, UNLUCKY, ROGUE, BYSTANDER = "steady", "unlucky", "rogue", "bystander"
ADDRESSES = {
    STEADY: str(GUEST_ADDRESSES[1]), UNLUCKY: "127.3.0.1", ROGUE: "127.4.0.1",
    BYSTANDER: "127.5.0.1",
}
PASSING_ADDRESS = "127.6.0.1"  # of the sandboxes that come and go

# Lower than the defaults, so that a moderate load reaches them and the warm-up fills the tables.
TIMEOUT = 4  # seconds
SANDBOX_CONNECTIONS = 500
LEAVES_PER_SECOND = 50
STORING_SECONDS = 2.5  # in which the daemon has stored its workers' log rows


class Level(NamedTuple):
    descriptors: int
    memory: int  # resident bytes, with the helper's


class Daemon(Postern):
    workers = cores = 2
    extra_settings = (
        "listen.dns={}:{}".format(*DNS), "listen.metrics={}:{}".format(*METRICS),
        "listen.anonymous=false", "dns.hosts_file=none",
        *(f"timeouts.{name}={TIMEOUT}s" for name in ("head", "resolve", "first_byte")),
        "timeouts.pool_idle=2s", f"limits.sandbox_connections={SANDBOX_CONNECTIONS}",
        "limits.log_rows=200", "limits.pending_approvals=100", "audit.denials_per_second=50",
    )

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.limit_leaves(LEAVES_PER_SECOND)
        for name, address in ADDRESSES.items():
            source = str(GUEST_ADDRESSES) if name == STEADY else address
            self.operate("sandboxes.add", {"name": name, "sources": [source]})
        self.policyctl("allow", "network", f"*.{ORIGIN_HOST},*.{SILENT}")
        self.policyctl("allow", "network", f"{FAULTY}:{PORT},*.{OUTAGE}:{PORT},{WATCHED}:{PORT}")
        self.policyctl("deny", "network", f"{ORIGIN_HOST}:{TRAP_PORT}")
        self.policyctl("deny", "network", WATCHED, "--method", "GET", "--path", FORBIDDEN)
        self.operate("secrets.set_custom", {
            "hosts": [f"*.{ORIGIN_HOST}:{ORIGIN_PORTS[Route.INSPECTED]}"],
            "header": SECRET_FIELD, "format": "%s", "value": SECRET,
        })

    def limit_leaves(self, per_second: int) -> None:
        self.operate("settings.set", {"key": "limits.leaves_per_second", "value": str(per_second)})

    def counters(self) -> dict[str, int]:
        return dict(self.operate("status", {})["counters"])

    def log(self) -> str:
        return self.stage.log_file(self.name).read_text(errors="replace")

    def level(self) -> Level:
        # Only root may list the descriptors of a process that cannot be dumped.
        return Level(int(self._metrics()["process_open_fds"]), self.server.resident_memory())

    def level_at_rest(self) -> Level:
        self.await_at_most(open_connections=0, pool_idle_connections=0, pool_busy_connections=0)
        time.sleep(STORING_SECONDS)
        return self.level()

    def await_at_most(self, **gauges: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            metrics = self._metrics()
            found = {name: metrics[f"postern_{name}"] for name in gauges}
            if all(found[name] <= most for name, most in gauges.items()):
                return
            if time.monotonic() > deadline:
                raise Failure(f"proxyd did not settle: {found}")
            time.sleep(0.1)

    def _metrics(self) -> dict[str, float]:
        with contextlib.closing(http.client.HTTPConnection(*METRICS, timeout=PATIENCE)) as server:
            server.request("GET", "/metrics")
            lines = server.getresponse().read().decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}
