"""Who is measured. Each has one worker and logs every request; these two enforce an allow list."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import time
from collections import Counter
from pathlib import Path

from tests.e2e.harness.pki import Authority

from .process import PATIENCE, Command, Failure, Server, output_of
from .report import Json
from .stage import ORIGIN_ADDRESS, ORIGIN_HOST, ORIGIN_PORTS, SECRET, SECRET_FIELD, Stage
from .workloads import TLS_ROUTES, Route


class Peer:
    name: str
    ports: dict[Route, int]  # on 127.0.0.1; it sits out workloads on other routes
    version: str
    ca_file: Path  # signs its leaves
    server: Server
    access_log: Path
    cores = 1
    reverse = False  # it takes no CONNECT, and knows the origin
    crowded = False  # idle tunnels are held open while it is measured

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.folder = stage.folder / self.name
        self.folder.mkdir()
        self.server = stage.start(self.name, self.prepare(), stage.proxy_cores(self.cores))
        for route, port in self.ports.items():
            if route is not Route.REDIRECTED:  # dialling that one would earn a denial
                self.server.wait_for_port("127.0.0.1", port)

    def close(self) -> None:
        """Makes way for another of its kind."""
        self.server.stop()
        shutil.rmtree(self.folder)

    def prepare(self) -> Command:
        """Writes the configuration, sets `version` and `ca_file`, and returns the command."""
        raise NotImplementedError

    def expect(self, route: Route, requests: int, connections: int) -> None:
        """Tells `verify` of a load that has ended."""

    def verify(self) -> None:
        """Raises Failure if the load left too little trace. Frees the disk that the trace took."""
        deadline = time.monotonic() + PATIENCE
        while self.access_log.stat().st_size == 0:
            if time.monotonic() > deadline:
                raise Failure(f"{self.name} logged nothing")
            time.sleep(0.01)
        os.truncate(self.access_log, 0)

    def run(self, *command: str) -> str:
        return output_of(command, self.stage.environment)


class ControlConnection(http.client.HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("postern")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(PATIENCE)
        self.sock.connect(str(path))


# What is counted in the audit trail. Searching for bytes costs far less than parsing records.
AUDIT_MARKS = {
    **{
        action: f'"action_type":"{action}"'.encode()
        for action in ("network_egress", "network_egress_execution", "http_request")
    },
    "denial": b'"AUDIT_DECISION_DENY"',
}


class Postern(Peer):
    name = "postern"
    ports = dict.fromkeys(Route, 3128)
    workers = 1
    secret_flags: tuple[str, ...] = ()
    extra_settings: tuple[str, ...] = ()

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.server.wait_for_socket(socket.AF_UNIX, str(self.folder / "home/control.sock"))

    def prepare(self) -> Command:
        self._offsets: Counter[str] = Counter()
        self._due: Counter[str] = Counter()
        self.version = self.policyctl("version").strip()
        self.ca_file = self.folder / "exported.crt"
        self.ca_file.write_text(self.policyctl("ca", "export"))
        self.policyctl("init", "balanced")
        self.policyctl("allow", "network", ORIGIN_HOST)
        self.policyctl(
            "secret", "set-custom",
            *(f"--host={ORIGIN_HOST}:{ORIGIN_PORTS[route]}" for route in TLS_ROUTES),
            "--header", SECRET_FIELD, "--format", "%s", "--value", SECRET, *self.secret_flags,
        )
        return [
            self.stage.programs / "proxyd", "--home", self.folder / "home",
            "--set", f"workers={self.workers}",
            "--set", f"listen.proxy=127.0.0.1:{self.ports[Route.PLAIN]}",
            "--set", f"dns.servers={self.stage.dns.endpoint}",
            "--set", f"upstream.ca_file={self.stage.ca.certificate_file}",
            "--set", f"guard.exempt={ORIGIN_ADDRESS}/32",
            *(word for setting in self.extra_settings for word in ("--set", setting)),
        ]

    def expect(self, route: Route, requests: int, connections: int) -> None:
        self._due.update(
            network_egress=connections, network_egress_execution=connections,
            http_request=0 if route in (Route.TUNNEL, Route.REDIRECTED) else requests,
        )

    def verify(self) -> None:
        due, self._due = self._due, Counter()
        found: Counter[str] = Counter()
        deadline = time.monotonic() + PATIENCE
        while due - found and time.monotonic() < deadline:  # a rotation can hide a file once
            time.sleep(0.01)
            for file in (self.folder / "home/audit").glob("audit-*"):
                with contextlib.suppress(FileNotFoundError):
                    found += self._count_new_records(file)
        if found != due:
            raise Failure(f"the audit trail has {dict(found)} where {dict(due)} was due")

    def _count_new_records(self, file: Path) -> Counter[str]:
        """Removes a finished file, as a log shipper would, so that the disk does not fill."""
        name = file.name.removesuffix(".tmp")
        with file.open("rb") as records:
            records.seek(self._offsets[name])
            text = records.read()
        whole = text.rfind(b"\n") + 1
        self._offsets[name] += whole
        if name == file.name:
            file.unlink()
        return Counter({key: text.count(mark, 0, whole) for key, mark in AUDIT_MARKS.items()})

    def policyctl_command(self, *arguments: str) -> list[str]:
        program, home = self.stage.programs / "policyctl", self.folder / "home"
        return [str(program), "--home", str(home), *arguments]

    def policyctl(self, *arguments: str) -> str:
        return self.run(*self.policyctl_command(*arguments))

    def operate(self, operation: str, request: Json) -> Json:
        with contextlib.closing(ControlConnection(self.folder / "home/control.sock")) as control:
            control.request("POST", f"/v1/operations/{operation}", json.dumps(request))
            response = control.getresponse()
            answer: Json = json.load(response)
        if response.status != 200:
            raise Failure(f"{operation} failed: {answer}")
        return answer


SQUID_MINTER = "/usr/lib/squid/security_file_certgen"
# Follows an acl named "allowed".
SQUID_BASICS = """\
http_access allow allowed
http_access deny all
dns_nameservers {resolver}
cache deny all
cache_mem 0 MB
access_log stdio:{folder}/access.log
cache_log {folder}/cache.log
pid_filename none
coredump_dir {folder}
max_filedescriptors 4096
pinger_enable off
visible_hostname bench
shutdown_lifetime 0 seconds
"""

SQUID_CONFIG = """\
http_port 127.0.0.1:{plain_port}
http_port 127.0.0.1:{bump_port} name=bump ssl-bump tls-cert={ca_pair} generate-host-certificates=on
sslcrtd_program {minter} -s {folder}/leaves -M 16MB
sslcrtd_children 1 startup=1
tls_outgoing_options cafile={origin_ca} default-ca=off
acl step1 at_step SslBump1
ssl_bump peek step1
ssl_bump bump all
acl bumped myportname bump
request_header_add {field} {secret} bumped
acl allowed dstdomain -n {host}
""" + SQUID_BASICS + """\
read_ahead_gap 256 KB
client_idle_pconn_timeout 10 minutes
server_idle_pconn_timeout 10 minutes
"""


class Squid(Peer):
    name = "squid"
    ports = {Route.PLAIN: 3130, Route.TUNNEL: 3130, Route.INSPECTED: 3131}

    def prepare(self) -> Command:
        self.version = self.run("squid", "-v").splitlines()[0]
        self.access_log = self.folder / "access.log"
        ca = Authority(self.folder / "pki", "Squid benchmark CA")
        self.ca_file = ca.certificate_file
        self.run(SQUID_MINTER, "-c", "-s", f"{self.folder}/leaves", "-M", "16MB")
        config = self.folder / "squid.conf"
        config.write_text(SQUID_CONFIG.format(
            plain_port=self.ports[Route.PLAIN], bump_port=self.ports[Route.INSPECTED],
            ca_pair=ca.pair_file, minter=SQUID_MINTER, folder=self.folder,
            origin_ca=self.stage.ca.certificate_file, resolver=self.stage.dns.address,
            host=ORIGIN_HOST, field=SECRET_FIELD, secret=SECRET,
        ))
        if os.geteuid() == 0:
            for path in (self.folder, *self.folder.rglob("*")):
                shutil.chown(path, "proxy")
        # A service name of its own keeps its shared memory apart from any other Squid's.
        return ["squid", "-N", "-d", "0", "-n", f"bench{os.getpid()}", "-f", config]
