"""Who runs each workload: first the one that is judged, then those it is held against."""

from .peers import Peer, Postern, Squid
from .reverse import BulkHaproxy, BulkNginx, Haproxy, Nginx, haproxy_ports
from .stage import GUEST_ADDRESSES, Stage
from .workloads import IDLE_TUNNELS, Route, Workload

SANDBOXES = 1000


class Redirected(Postern):
    name = "postern-redirected"
    ports = {Route.PLAIN: 3300, Route.REDIRECTED: 3301}
    extra_settings = (f"listen.transparent=127.0.0.1:{ports[Route.REDIRECTED]}",)


class Roomy(Postern):
    """By default a sandbox gets about a quarter of the descriptor limit, which may be too few."""

    name = "postern-roomy"
    ports = dict.fromkeys(Route, 3302)
    extra_settings = (f"limits.sandbox_connections={IDLE_TUNNELS + 1000}",)


class IdlePostern(Roomy):
    name = "postern-idle"
    ports = dict.fromkeys(Route, 3303)


class IdleHaproxy(Haproxy):
    name = "haproxy-idle"
    ports = haproxy_ports(3310)


class Crowded(Roomy):
    name = "postern-crowded"
    ports = dict.fromkeys(Route, 3304)
    crowded = True


class OneWorker(Postern):
    """It has the same two cores as TwoWorkers, which on a small machine include the load's."""

    name = "postern-one-worker"
    ports = dict.fromkeys(Route, 3305)
    cores = 2


class TwoWorkers(OneWorker):
    name = "postern-two-workers"
    ports = dict.fromkeys(Route, 3306)
    workers = 2


class ManySandboxes(Postern):
    """Each has an address and a rule, so each connection of the load is another sandbox's."""

    name = "postern-sandboxes"
    ports = dict.fromkeys(Route, 3307)

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        for number in range(1, SANDBOXES + 1):
            name, address = f"guest-{number}", str(GUEST_ADDRESSES[number])
            self.operate("sandboxes.add", {"name": name, "sources": [address]})
            rule = {"decision": "allow", "resources": [f"{name}.test"], "sandbox": name}
            self.operate("rules.add", rule)


Lineup = dict[str, type[Peer]]

PEERS: Lineup = {"postern": Postern, "haproxy": Haproxy, "nginx": Nginx, "squid": Squid}
FOR_BULK: Lineup = {**PEERS, "haproxy": BulkHaproxy, "nginx": BulkNginx}
SPECIAL: dict[str, Lineup] = {
    "bulk": FOR_BULK,
    "bulk-inspected": FOR_BULK,
    "redirected": {"postern": Redirected, "haproxy": Haproxy},
    "idle": {"postern": IdlePostern, "haproxy": IdleHaproxy},
    "workers": {"postern": TwoWorkers, "one worker": OneWorker},
    "sandboxes": {"postern": ManySandboxes, "without": Postern},
    "crowd": {"postern": Crowded, "without": Roomy},
}


def lineup(workload: Workload, wanted: list[str]) -> Lineup:
    """`wanted` has keys of PEERS. proxyd's own baselines come with it."""
    return {
        label: kind for label, kind in SPECIAL.get(workload.name, PEERS).items()
        if workload.route in kind.ports and (label if label in PEERS else Postern.name) in wanted
    }
