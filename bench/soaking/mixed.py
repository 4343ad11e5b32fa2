"""The steady sandbox's traffic. None of it meets a fault, so all of it must go as policy says."""

import functools
import json
import random
import socket
import subprocess
import threading
from collections import Counter

from tests.e2e.harness.dns import NXDOMAIN

from ..measure import load_command
from ..process import Failure
from ..stage import ORIGIN_ADDRESS, ORIGIN_HOST, ORIGIN_PORTS
from ..workloads import Route, Workload
from .daemon import ADDRESSES, STEADY, Daemon
from .guest import Guest, get, socks
from .origins import DENIED, FORBIDDEN, PORT, TRAP_PORT, WATCHED
from .tally import Activity, paced, require

BODY_SIZES = (1, 1024, 20_000, 100_000)
BULK_BYTES = 16 * 2**20
REQUESTS_PER_SECOND = 40  # on a connection that is kept
MOST_REQUESTS = 100  # on one connection, which so outlasts several changes and reloads
SOCKS_DENIED = 2

HTTP2 = Workload("HTTP/2", "", Route.HTTP2, connections=2, streams=8)
BULK = Workload("bulk, tunnelled", "", Route.TUNNEL, BULK_BYTES, connections=1)
BULK_INSPECTED = Workload("bulk, inspected", "", Route.INSPECTED, BULK_BYTES, connections=1)


class Mixed:
    def __init__(self, daemon: Daemon, seed: int) -> None:
        self.due: Counter[str] = Counter()  # the records that the audit trail should have
        self._lock = threading.Lock()
        self._daemon = daemon
        self._seed = seed
        self._guest = Guest(ADDRESSES[STEADY], daemon.ca_file)
        self._bodies = [daemon.stage.body_file(size).read_bytes() for size in BODY_SIZES]
        daemon.stage.body_file(BULK_BYTES)

    def activities(self) -> list[Activity]:
        kept = {"plain": Route.PLAIN, "tunnel": Route.TUNNEL, "inspected": Route.INSPECTED}
        return [
            *(Activity(name, 10, functools.partial(self._converse, route, self._chance(name)))
              for name, route in kept.items()),
            *(Activity(workload.name, rate, functools.partial(self._load, workload))
              for workload, rate in ((HTTP2, 1), (BULK, 0.5), (BULK_INSPECTED, 0.5))),
            Activity("SOCKS5", 10, functools.partial(self._socks, self._chance("SOCKS5"))),
            Activity("guest DNS", 10, self._resolve),
            Activity("denied", 2, self._trespass),
        ]

    def _chance(self, name: str) -> random.Random:
        return random.Random(f"{self._seed} {name}")

    def _expect(self, **records: int) -> None:
        with self._lock:
            self.due.update(records)

    def _get(self, connection: socket.socket, route: Route, chance: random.Random) -> None:
        body, authority = chance.choice(self._bodies), f"{ORIGIN_HOST}:{ORIGIN_PORTS[route]}"
        answer = get(connection, authority, f"/{len(body)}", absolute=route is Route.PLAIN)
        require("the answer", answer, (200, body))
        self._expect(http_request=route is not Route.TUNNEL)

    def _converse(self, route: Route, chance: random.Random) -> None:
        """Most connections carry one request, and a few carry many."""
        count = chance.randint(2, MOST_REQUESTS) if chance.random() < 0.2 else 1
        opener = self._guest.inspected if route is Route.INSPECTED else self._guest.tunnel
        port = ORIGIN_PORTS[route]
        with self._guest.dial() if route is Route.PLAIN else opener(ORIGIN_HOST, port) as kept:
            self._expect(network_egress=1)
            for _ in zip(range(count), paced(REQUESTS_PER_SECOND, float("inf"))):
                self._get(kept, route, chance)

    def _socks(self, chance: random.Random) -> None:
        with self._guest.dial() as connection:
            require("SOCKS5", socks(connection, ORIGIN_HOST, ORIGIN_PORTS[Route.TUNNEL]), 0)
            self._expect(network_egress=1)
            self._get(connection, Route.TUNNEL, chance)

    def _load(self, workload: Workload) -> None:
        """With no time given, bench-load makes two requests on each connection or stream."""
        result = subprocess.run(
            load_command(self._daemon, workload, seconds=0), env=self._daemon.stage.environment,
            input="\n\n", capture_output=True, text=True, start_new_session=True,
        )
        if result.returncode != 0:
            raise Failure(result.stderr.strip())
        total = json.loads(result.stdout.splitlines()[-1])
        self._expect(
            network_egress=total["connections"],
            http_request=0 if workload.route is Route.TUNNEL else total["requests"],
        )

    def _resolve(self) -> None:
        require("the addresses", self._guest.resolve(ORIGIN_HOST).addresses, [ORIGIN_ADDRESS])
        self._expect(dns_query=1)

    def _trespass(self) -> None:
        guest = self._guest
        require("a denied host", guest.fetch(DENIED, TRAP_PORT, FORBIDDEN).status, 403)
        require("a denied path", guest.fetch(WATCHED, PORT, FORBIDDEN).status, 403)
        require("a denied name", guest.resolve(DENIED).code, NXDOMAIN)
        with guest.inspected(ORIGIN_HOST, TRAP_PORT) as connection:
            answer = get(connection, f"{ORIGIN_HOST}:{TRAP_PORT}", FORBIDDEN)
            require("a denied port", answer.status, 403)
        with guest.dial() as connection:
            require("denied SOCKS5", socks(connection, DENIED, TRAP_PORT), SOCKS_DENIED)
        self._expect(denial=5, network_egress=1)  # the denied path's connection is allowed
