"""What every peer shares: a private network, a resolver, a CA, the origin and two cores."""

import contextlib
import ipaddress
import os
import random
import resource
import tempfile
from pathlib import Path
from typing import Iterator

from tests.e2e.harness import namespace
from tests.e2e.harness.dns import Resolver
from tests.e2e.harness.pki import Authority

from .process import Command, Cores, Failure, Server, output_of
from .workloads import Route

ORIGIN_HOST = "origin.test"
ORIGIN_ADDRESS = "127.1.0.1"
ORIGIN_PORTS = {**dict.fromkeys(Route, 8000), Route.INSPECTED: 8443, Route.HTTP2: 8444}
GUEST_ADDRESSES = ipaddress.ip_network("127.2.0.0/16")  # the load's, one for each connection
SECRET_FIELD = "X-Token"
SECRET = "benchmark-secret"

# New tunnels would otherwise run out of ports.
KERNEL_SETTINGS = {"ip_local_port_range": "10000 65000", "tcp_tw_reuse": "1"}

# The same cipher and group for all. A system's own configuration may put slower ones first.
OPENSSL_CONFIG = """\
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
Groups = X25519:P-256
Ciphersuites = TLS_AES_128_GCM_SHA256
"""

REDIRECT = """\
add table ip bench;
add chain ip bench output {{ type nat hook output priority -100; }};
add rule ip bench output ip saddr {guests} ip daddr {origin} meta l4proto tcp redirect to :{port}
"""

NGINX_CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 8192; }}
http {{
  access_log off;
  log_format leg '$server_protocol $ssl_protocol $ssl_cipher $ssl_curve';
  sendfile on;
  open_file_cache max=16;
  keepalive_requests 100000000;
  keepalive_timeout 600;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  root bodies;
  server {{ listen {address}:{plain_port} backlog=4096; }}
  server {{
    listen {address}:{tls_port} ssl backlog=4096;
    listen {address}:{http2_port} ssl http2 backlog=4096;
    access_log legs.log leg if=$args;
    ssl_protocols TLSv1.3;
    ssl_certificate {pair};
    ssl_certificate_key {pair};
    if ($http_{field} != "{secret}") {{ return 401; }}
  }}
}}
"""


class Stage:
    """All that it starts or makes ends with `cleanup`."""

    def __init__(
        self, cleanup: contextlib.ExitStack, programs: Path, resolver: type[Resolver] = Resolver
    ) -> None:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Failure("two cores are needed: one for the proxy, one for the origin and load")
        self.load_core, self.proxy_core = cores[0], cores[-1]
        self._cores = cores
        _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
        os.sched_setaffinity(0, {self.load_core})
        self.programs = programs
        self._cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.folder.chmod(0o711)  # a peer may change to a user of its own

        self._enter_network(resolver)
        self.ca = Authority(self.folder / "pki")
        openssl_config = self.folder / "openssl.cnf"
        openssl_config.write_text(OPENSSL_CONFIG)
        self.environment = namespace.clean_environment(self.folder)
        self.environment["OPENSSL_CONF"] = str(openssl_config)
        self._start_origin()

    def body_file(self, size: int, kind: str = "random") -> Path:
        """What the origin serves under that file's name. Other kinds are the caller's to write."""
        file = self.folder / "bodies" / (str(size) if kind == "random" else f"{size}-{kind}")
        if kind == "random" and not file.exists():
            file.write_bytes(random.Random(size).randbytes(size))
        return file

    def proxy_cores(self, count: int) -> Cores:
        return ",".join(map(str, self._cores[-count:]))

    def unpin(self) -> None:
        """Lets this thread, and what it starts from now on, use every core."""
        os.sched_setaffinity(0, self._cores)

    def log_file(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def last_origin_leg(self) -> str:
        """What the origin negotiated. It logs only requests with a query, as a load's first are."""
        file = self.log_file("legs")
        leg = file.read_text().splitlines()[-1]
        os.truncate(file, 0)
        return leg

    @contextlib.contextmanager
    def redirecting_to(self, port: int) -> Iterator[None]:
        """Only for a while, since tracking connections taxes every packet in the namespace."""
        rules = REDIRECT.format(guests=GUEST_ADDRESSES, origin=ORIGIN_ADDRESS, port=port)
        output_of(["nft", rules], self.environment)
        try:
            # Closed connections would otherwise fill the kernel's table.
            Path("/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_time_wait").write_text("1")
            yield
        finally:
            output_of(["nft", "delete table ip bench"], self.environment)

    def start(self, name: str, command: Command, core: Cores) -> Server:
        server = Server(command, core, self.environment, self.log_file(name))
        self._cleanup.callback(server.stop)
        return server

    def _enter_network(self, resolver: type[Resolver]) -> None:
        namespace.enter_new_network()
        for name, value in KERNEL_SETTINGS.items():
            Path("/proc/sys/net/ipv4", name).write_text(value)
        self.dns = resolver()
        self._cleanup.callback(self.dns.close)
        self.dns.add(ORIGIN_HOST, ORIGIN_ADDRESS)

    def _start_origin(self) -> None:
        (self.folder / "bodies").mkdir()
        config = self.folder / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(
            address=ORIGIN_ADDRESS,
            plain_port=ORIGIN_PORTS[Route.PLAIN],
            tls_port=ORIGIN_PORTS[Route.INSPECTED],
            http2_port=ORIGIN_PORTS[Route.HTTP2],
            pair=self.ca.issue([ORIGIN_HOST, f"*.{ORIGIN_HOST}"]),
            field=SECRET_FIELD.lower().replace("-", "_"),
            secret=SECRET,
        ))
        command: Command = ["nginx", "-p", self.folder, "-e", "stderr", "-c", config]
        origin = self.start("origin", command, self.load_core)
        origin.wait_for_port(ORIGIN_ADDRESS, ORIGIN_PORTS[Route.PLAIN])
