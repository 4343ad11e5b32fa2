"""scripts/test-install runs these, inside roots that it can throw away."""

import http.server
import threading
from pathlib import Path

import pytest

pytest.register_assert_rewrite("usage")


def pytest_configure(config):
    if b"container=postern" not in Path("/proc/1/environ").read_bytes().split(b"\0"):
        raise pytest.UsageError("these tests change the system; run scripts/test-install")


class Greeter(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def origin():
    """The address of a server on loopback."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield "%s:%d" % server.server_address
        server.shutdown()
