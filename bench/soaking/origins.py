"""What the soak reaches besides nginx: a resolver and an origin that fail, and a trap."""

import contextlib
import http.server
import socket
import socketserver
import struct
import threading

from tests.e2e.harness.dns import Resolver

from ..process import PATIENCE
from ..stage import ORIGIN_ADDRESS, ORIGIN_HOST, SECRET_FIELD

# Every name under one of these resolves. No fault touches ORIGIN_HOST's names or nginx.
FAULTY = "faulty.test"
OUTAGE = "outage.test"  # the resolver is down for it at times
SILENT = "silent.test"  # and for this, always
WATCHED = "watched.test"  # allowed, but for FORBIDDEN
CHANGING = "changing.test"  # allowed for a moment, by a global rule
DENIED = "denied.test"

PORT = 8100
TRAP_PORT = 8101  # no rule allows it
FORBIDDEN = "/forbidden"  # the path of every request that should be denied
LARGE_BYTES = 4 * 2**20


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(connection.detach())  # close() would wait for the files made from it


class Zones(Resolver):
    """Answers for whole zones, and keeps no history, which would grow without end."""

    def __init__(self) -> None:
        super().__init__()
        self.down = {SILENT}
        self.denied_queries = 0
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 2**20)
        for zone in (ORIGIN_HOST, FAULTY, OUTAGE, WATCHED, CHANGING, DENIED):
            self.add(zone, ORIGIN_ADDRESS)

    def _reply(self, query: bytes, name: str, kind: int) -> bytes:
        self.queries.clear()
        self.packets.clear()
        zone = ".".join(name.split(".")[-2:])
        self.denied_queries += zone == DENIED
        return b"" if zone in self.down else super()._reply(query, zone, kind)


class Handler(http.server.BaseHTTPRequestHandler):
    """The path says how to behave. Each connection carries one request."""

    server: "Origin"
    timeout = PATIENCE

    def handle(self) -> None:
        if self.server.server_address[1] == TRAP_PORT:
            self.server.trespasses += 1
            return
        with contextlib.suppress(OSError):  # guests vanish
            super().handle()

    def do_GET(self) -> None:
        if self.path == "/reset":
            reset(self.connection)
        elif self.path == "/stall":
            self.rfile.read()
        elif self.path == "/nonsense":
            self.wfile.write(bytes(range(256)) + b"\r\n\r\n")
        elif self.path == "/cut":
            self._respond(b"half", promised=8)
        elif self.path == "/large":
            self._respond(bytes(LARGE_BYTES))
        elif self.path.startswith("/secret/"):
            self._respond(b"ok" if self.path == f"/secret/{self.headers[SECRET_FIELD]}" else b"no")
        else:
            self.server.trespasses += self.path == FORBIDDEN
            self._respond(b"ok")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))

    def _respond(self, body: bytes, promised: int = 0) -> None:
        head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
        self.wfile.write(head % (promised or len(body)) + body)


class Origin(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, cleanup: contextlib.ExitStack, port: int) -> None:
        super().__init__((ORIGIN_ADDRESS, port), Handler)
        self.trespasses = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()
        cleanup.callback(self.server_close)
        cleanup.callback(self.shutdown)
