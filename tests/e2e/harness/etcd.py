"""A real etcd cluster, each member on a loopback address of its own."""

import base64
import contextlib
import http.client
import json
import re
import shutil
import signal
import ssl
import subprocess
from pathlib import Path
from typing import Any, Optional

from .namespace import clean_environment
from .pki import Authority
from .waiting import PATIENCE, wait_until

PORT = 2379
KEY = "postern/acme"


def encode(value: bytes) -> str:
    return base64.b64encode(value).decode()


class Member:
    def __init__(self, folder: Path, address: str, tls: Optional[Authority]) -> None:
        self.address = address
        self.data = folder / address
        self.peer_url = f"http://{address}:2380"
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._context: Optional[ssl.SSLContext] = None
        url = f"{'https' if tls else 'http'}://{address}:{PORT}"
        self._flags = [
            f"--name={address}", f"--data-dir={self.data}",
            f"--listen-client-urls={url}", f"--advertise-client-urls={url}",
            f"--listen-peer-urls={self.peer_url}", f"--initial-advertise-peer-urls={self.peer_url}",
        ]
        if tls:
            pair = tls.issue([address])
            self._flags += [
                f"--cert-file={pair}", f"--key-file={pair}",
                "--client-cert-auth", f"--trusted-ca-file={tls.certificate_file}",
            ]
            self._context = ssl.create_default_context(cafile=tls.certificate_file)
            self._context.load_cert_chain(pair)

    def start(self, *flags: str) -> None:
        assert shutil.which("etcd"), "etcd is missing: scripts/test installs it"
        with Path(f"{self.data}.log").open("a") as log:
            self._process = subprocess.Popen(
                ["etcd", *self._flags, *flags], env=clean_environment(self.data.parent),
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGSTOP)

    def connect(self) -> http.client.HTTPConnection:
        if self._context:
            return http.client.HTTPSConnection(
                self.address, PORT, timeout=PATIENCE, context=self._context
            )
        return http.client.HTTPConnection(self.address, PORT, timeout=PATIENCE)

    def request(self, path: str, body: Optional[bytes] = None) -> bytes:
        with contextlib.closing(self.connect()) as connection:
            connection.request("POST" if body else "GET", path, body)
            return connection.getresponse().read()

    def call(self, path: str, **request: Any) -> Any:
        answer = json.loads(self.request(f"/v3/{path}", json.dumps(request).encode()))
        assert "header" in answer, answer
        return answer

    def metric(self, name: str) -> int:
        """The sum of the series that start so, or 0 if the member is down."""
        try:
            text = self.request("/metrics").decode()
        except OSError:
            return 0
        series = re.findall(rf"^{re.escape(name)}\S* (\S+)$", text, re.MULTILINE)
        return round(sum(map(float, series)))

    def watchers(self) -> int:
        return self.metric("etcd_debugging_mvcc_watcher_total")


class Cluster:
    def __init__(self, folder: Path, size: int, tls: Optional[Authority] = None) -> None:
        folder.mkdir()
        self.members = [Member(folder, f"127.3.0.{n + 1}", tls) for n in range(size)]
        self._scheme = "etcds" if tls else "etcd"

    def url(self, *members: Member) -> str:
        endpoints = ",".join(f"{member.address}:{PORT}" for member in members or self.members)
        return f"{self._scheme}://{endpoints}/{KEY}"

    def start(self) -> None:
        """Several keep etcd's own election timeout, which a loaded machine can meet."""
        peers = ",".join(f"{member.address}={member.peer_url}" for member in self.members)
        alone = ["--heartbeat-interval=10", "--election-timeout=100"]
        for member in self.members:
            member.start(f"--initial-cluster={peers}", *(alone if len(self.members) == 1 else []))

    def leader(self) -> Member:
        """Waits for there to be one."""
        def find() -> Optional[Member]:
            return next((m for m in self.members if m.metric("etcd_server_is_leader")), None)

        return wait_until(find, "etcd's leader")

    def put(self, value: bytes, key: str = KEY) -> int:
        """Returns the revision."""
        answer = self.leader().call("kv/put", key=encode(key.encode()), value=encode(value))
        return int(answer["header"]["revision"])

    def get(self) -> Optional[bytes]:
        pairs = self.leader().call("kv/range", key=encode(KEY.encode())).get("kvs")
        return base64.b64decode(pairs[0].get("value", "")) if pairs else None

    def kill(self) -> None:
        for member in self.members:
            member.kill()
