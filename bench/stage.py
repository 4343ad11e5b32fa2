"""What every peer shares: a private network, a resolver, a CA, the origin and two cores."""

import contextlib
import os
import random
import tempfile
from pathlib import Path

from tests.e2e.harness import namespace
from tests.e2e.harness.dns import Resolver
from tests.e2e.harness.pki import Authority

from .process import Command, Failure, Server
from .workloads import Route

ORIGIN_HOST = "origin.test"
ORIGIN_ADDRESS = "127.1.0.1"
ORIGIN_PORTS = {Route.PLAIN: 8000, Route.TUNNEL: 8000, Route.INSPECTED: 8443}
SECRET_FIELD = "X-Token"
SECRET = "benchmark-secret"

# New tunnels would otherwise run out of ports.
KERNEL_SETTINGS = {"ip_local_port_range": "10000 65000", "tcp_tw_reuse": "1"}

# A system's own configuration may put P-384 first, which would slow some peers' handshakes.
OPENSSL_CONFIG = """\
openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = defaults
[defaults]
Groups = X25519:P-256
"""

NGINX_CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1000; }}
http {{
  access_log off;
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
    ssl_protocols TLSv1.3;
    ssl_certificate {pair};
    ssl_certificate_key {pair};
    if ($http_{field} != "{secret}") {{ return 401; }}
  }}
}}
"""


class Stage:
    """All that it starts or makes ends with `cleanup`."""

    def __init__(self, cleanup: contextlib.ExitStack, programs: Path) -> None:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise Failure("two cores are needed: one for the proxy, one for the origin and load")
        self.load_core, self.proxy_core = cores[0], cores[-1]
        os.sched_setaffinity(0, {self.load_core})
        self.programs = programs
        self._cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.folder.chmod(0o711)  # a peer may change to a user of its own

        self._enter_network()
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

    def start(self, name: str, command: Command, core: int) -> Server:
        server = Server(command, core, self.environment, self.folder / f"{name}.log")
        self._cleanup.callback(server.stop)
        return server

    def _enter_network(self) -> None:
        namespace.enter_new_network()
        for name, value in KERNEL_SETTINGS.items():
            Path("/proc/sys/net/ipv4", name).write_text(value)
        self.dns = Resolver()
        self._cleanup.callback(self.dns.close)
        self.dns.add(ORIGIN_HOST, ORIGIN_ADDRESS)

    def _start_origin(self) -> None:
        (self.folder / "bodies").mkdir()
        config = self.folder / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(
            address=ORIGIN_ADDRESS,
            plain_port=ORIGIN_PORTS[Route.PLAIN],
            tls_port=ORIGIN_PORTS[Route.INSPECTED],
            pair=self.ca.issue([ORIGIN_HOST]),
            field=SECRET_FIELD.lower().replace("-", "_"),
            secret=SECRET,
        ))
        command: Command = ["nginx", "-p", self.folder, "-e", "stderr", "-c", config]
        origin = self.start("origin", command, self.load_core)
        origin.wait_for_port(ORIGIN_ADDRESS, ORIGIN_PORTS[Route.PLAIN])
