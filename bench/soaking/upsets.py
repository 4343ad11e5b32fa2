"""Faults and changes. Each has sandboxes and names of its own, and an outcome that is due."""

import functools
import http.client
import itertools
import random
import socket
import time

from tests.e2e.harness.dns import SERVFAIL, Reply, make_query

from ..process import PATIENCE, Failure
from ..stage import ORIGIN_HOST, ORIGIN_PORTS, SECRET_FIELD
from ..workloads import Route
from .daemon import ADDRESSES, PASSING_ADDRESS, TIMEOUT, UNLUCKY, Daemon
from .guest import Guest, request_head
from .origins import CHANGING, FAULTY, FORBIDDEN, LARGE_BYTES, OUTAGE, PORT, Zones, reset
from .tally import Activity, require

FINE = (200, b"ok")


class Faults:
    """Each step meets a fault, and then asks again without it."""

    def __init__(self, daemon: Daemon, zones: Zones, seed: int) -> None:
        self._guest = Guest(ADDRESSES[UNLUCKY], daemon.ca_file)
        self._zones = zones
        self._chance = random.Random(seed)
        self._names = (f"n{number}.{OUTAGE}" for number in itertools.count())

    def activities(self) -> list[Activity]:
        return [
            Activity("resolver down", 1 / (TIMEOUT + 1), self._outage),
            Activity("origin resets", 2, functools.partial(self._fail, "/reset", 502)),
            Activity("origin stalls", 1, functools.partial(self._fail, "/stall", 504)),
            Activity("origin sends nonsense", 2, functools.partial(self._fail, "/nonsense", 502)),
            Activity("origin breaks off", 2, self._cut),
            Activity("guest vanishes", 2, self._vanish),
        ]

    def _recover(self, host: str = FAULTY) -> None:
        require("after the fault", self._guest.fetch(host, PORT, "/"), FINE)

    def _outage(self) -> None:
        self._zones.down.add(OUTAGE)
        try:
            with self._guest.datagrams() as channel:
                channel.send(make_query(next(self._names)))
                status = self._guest.fetch(next(self._names), PORT, "/").status
                require("with no resolver", status, 502, 504)
                require("DNS with no resolver", Reply(channel.recv(4096)).code, SERVFAIL)
        finally:
            self._zones.down.remove(OUTAGE)
        self._recover(next(self._names))

    def _fail(self, path: str, status: int) -> None:
        require(path, self._guest.fetch(FAULTY, PORT, path).status, status)
        self._recover()

    def _cut(self) -> None:
        try:
            require("half a response", self._guest.fetch(FAULTY, PORT, "/cut").status, 502)
        except (http.client.IncompleteRead, ConnectionResetError):
            pass
        self._recover()

    def _vanish(self) -> None:
        """Within a head, an upload, a handshake and a download, and while the origin stalls."""
        guest, authority = self._guest, f"{FAULTY}:{PORT}"
        url = f"http://{authority}"
        upload = request_head("POST", f"{url}/", authority, f"Content-Length: {LARGE_BYTES}")
        for connection, data in (
            (guest.dial(), self._part(upload)),
            (guest.dial(), upload + self._part(bytes(100_000))),
            (guest.tunnel(ORIGIN_HOST, ORIGIN_PORTS[Route.INSPECTED]),
             self._part(guest.client_hello(ORIGIN_HOST))),
            (guest.dial(), request_head("GET", f"{url}/large", authority)),
            (guest.dial(), request_head("GET", f"{url}/stall", authority)),
        ):
            connection.sendall(data)
            time.sleep(self._chance.uniform(0, 0.02))
            self._chance.choice((reset, socket.socket.close))(connection)
        self._recover()

    def _part(self, data: bytes) -> bytes:
        return data[:self._chance.randrange(1, len(data))]


class Changes:
    """Each change must be in force for the very next request."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._guest = Guest(PASSING_ADDRESS, daemon.ca_file)
        self._numbers = itertools.count()

    def activities(self) -> list[Activity]:
        return [
            Activity("sandbox, rule and secret change", 1, self._come_and_go),
            Activity("SIGHUP", 0.5, self._reload),
        ]

    def _come_and_go(self) -> None:
        name, operate = f"passing-{next(self._numbers)}", self._daemon.operate
        operate("sandboxes.add", {"name": name, "sources": [PASSING_ADDRESS]})
        try:
            self._be_denied("before the rule")
            host = f"{CHANGING}:{PORT}"
            rule = operate("rules.add", {"decision": "allow", "resources": [host]})["rules"][0]
            for value in (f"first-of-{name}", f"second-of-{name}"):
                operate("secrets.set_custom", {
                    "sandbox": name, "hosts": [host], "env": "TOKEN", "header": SECRET_FIELD,
                    "format": "%s", "value": value, "allow_cleartext": True,
                })
                require("a new secret", self._guest.fetch(CHANGING, PORT, f"/secret/{value}"), FINE)
            operate("rules.remove", {"id": rule["id"]})
            self._be_denied("after the rule")
        finally:
            operate("sandboxes.remove", {"name": name})
        self._be_denied("after the sandbox", as_stranger=True)

    def _be_denied(self, when: str, as_stranger: bool = False) -> None:
        status, body = self._guest.fetch(CHANGING, PORT, FORBIDDEN)
        require(when, (status, b"no registered sandbox" in body), (403, as_stranger))

    def _reload(self) -> None:
        before, deadline = self._reloads(), time.monotonic() + PATIENCE
        self._daemon.server.reload()
        while self._reloads() == before:
            if time.monotonic() > deadline or self._daemon.server.exit_code() is not None:
                raise Failure("proxyd did not reload")
            time.sleep(0.1)

    def _reloads(self) -> int:
        return self._daemon.log().count("proxyd: reloaded\n")
