"""A sandbox's client. It never tries anything twice."""

import http.client
import socket
import ssl
import struct
from pathlib import Path
from typing import NamedTuple

from tests.e2e.harness.dns import Reply, make_query

from ..process import PATIENCE
from .daemon import DNS, PROXY
from .tally import require

IP_BIND_ADDRESS_NO_PORT = 24  # or each closed connection would keep its port for a minute


class Answer(NamedTuple):
    status: int
    body: bytes


def request_head(method: str, target: str, authority: str, *fields: str) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", f"Host: {authority}", *fields, "", ""]
    return "\r\n".join(lines).encode()


def get(connection: socket.socket, authority: str, path: str, absolute: bool = False) -> Answer:
    target = f"http://{authority}{path}" if absolute else path
    connection.sendall(request_head("GET", target, authority))
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Answer(response.status, response.read())


def connect(connection: socket.socket, authority: str) -> int:
    connection.sendall(request_head("CONNECT", authority, authority))
    return read_status(connection)


def read_status(connection: socket.socket) -> int:
    with http.client.HTTPResponse(connection, method="CONNECT") as response:
        response.begin()
        return response.status


def socks(connection: socket.socket, host: str, port: int) -> int:
    """Returns the reply's code."""
    with connection.makefile("rb") as replies:
        connection.sendall(b"\5\1\0")
        require("the SOCKS5 method", replies.read(2), b"\5\0")
        connection.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode()
                           + struct.pack("!H", port))
        return replies.read(10)[1]


class Guest:
    def __init__(self, address: str, ca_file: Path) -> None:
        self._address = address
        self._tls = ssl.create_default_context(cafile=ca_file)

    def dial(self) -> socket.socket:
        connection = socket.socket()
        connection.settimeout(PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        connection.bind((self._address, 0))
        connection.connect(PROXY)
        return connection

    def tunnel(self, host: str, port: int) -> socket.socket:
        connection = self.dial()
        require("CONNECT", connect(connection, f"{host}:{port}"), 200)
        return connection

    def inspected(self, host: str, port: int) -> socket.socket:
        """Only Postern's CA is trusted."""
        return self._tls.wrap_socket(self.tunnel(host, port), server_hostname=host)

    def fetch(self, host: str, port: int, path: str) -> Answer:
        with self.dial() as connection:
            return get(connection, f"{host}:{port}", path, absolute=True)

    def client_hello(self, host: str) -> bytes:
        output = ssl.MemoryBIO()
        try:
            self._tls.wrap_bio(ssl.MemoryBIO(), output, server_hostname=host).do_handshake()
        except ssl.SSLWantReadError:
            pass
        return output.read()

    def datagrams(self) -> socket.socket:
        channel = socket.socket(type=socket.SOCK_DGRAM)
        channel.settimeout(PATIENCE)
        channel.bind((self._address, 0))
        channel.connect(DNS)
        return channel

    def resolve(self, name: str) -> Reply:
        with self.datagrams() as channel:
            channel.send(make_query(name))
            return Reply(channel.recv(4096))
