"""Somewhere safe for an example to run: a private network, a web server and a throwaway proxyd."""

import contextlib
import ctypes
import http.server
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Iterator

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
HOSTS = "127.0.0.1 packages.test api.test docs.test\n"


class Origin(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def leave_the_network() -> None:
    """Makes this process root of a network that has only loopback, and that ends with it."""
    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if user else 0)):
        cause = os.strerror(ctypes.get_errno())
        sys.exit(f"cannot make a network namespace ({cause}): allow user namespaces, or be root")
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    subprocess.check_call(["ip", "link", "set", "lo", "up"])


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxyd:
        assert proxyd.stderr
        log = ""
        try:
            for line in proxyd.stderr:
                log += line
                if "ready" in line.replace(",", " ").split():
                    yield
                    break
        finally:
            proxyd.terminate()
            log += proxyd.stderr.read()
    if proxyd.returncode:
        sys.exit(f"proxyd failed:\n{log}")


@contextlib.contextmanager
def appliance(proxyd: str, address: str) -> Iterator[Path]:
    """Gives the control socket. Nothing is forwarded here, so guests can reach only the proxy."""
    leave_the_network()
    subprocess.check_call(["ip", "address", "add", address, "dev", "lo"])
    origin = http.server.HTTPServer(("127.0.0.1", 80), Origin)
    threading.Thread(target=origin.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "hosts").write_text(HOSTS)
        settings = [
            f"listen.proxy={address}:3128",
            f"dns.hosts_file={home}/hosts",
            "dns.servers=127.0.0.1:53",
            "guard.exempt=127.0.0.1/32",  # where the web server is
        ]
        with running([proxyd, "--home", home, *(f"--set={setting}" for setting in settings)]):
            yield Path(home, "control.sock")
