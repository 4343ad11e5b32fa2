#!/usr/bin/env python3
"""Takes one guest through its life, as a sandbox daemon would, by Postern's control API alone."""

import argparse
import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, Iterator

import stage

Json = dict[str, Any]

GATEWAY, GUEST = "172.30.0.1", "172.30.0.2"
KIT = Path(__file__).with_name("kit.yaml")


class Postern:
    def __init__(self, control_socket: Path) -> None:
        self.control_socket = control_socket

    def open(self, method: str, path: str, body: Json | None = None) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("postern")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(45)  # three of the event stream's heartbeats
        connection.sock.connect(str(self.control_socket))
        text = json.dumps(body) if body else None
        connection.request(method, path, text, {"Connection": "close"})
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"{method} {path}: {json.load(response)['error']['message']}")
        return response

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        print(method, path)
        with self.open(method, path, body) as response:
            return json.load(response)


def read_events(stream: http.client.HTTPResponse) -> Iterator[tuple[str, Json]]:
    for line in stream:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def ip(command: str, *wrapper: str) -> None:
    subprocess.check_call([*wrapper, "ip", *command.split()])


class Guest:
    """A network namespace at the far end of a veth pair. A real daemon would start a VM."""

    def __init__(self) -> None:
        self.environment: dict[str, str] = {}
        self.holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        )
        assert self.holder.stdout
        self.holder.stdout.readline()  # the namespace is there
        self.inside = ["nsenter", "--net", "--target", str(self.holder.pid)]
        ip(f"link add guest0 up type veth peer name eth0 netns {self.holder.pid}")
        ip(f"address add {GATEWAY}/30 dev guest0")
        ip(f"address add {GUEST}/30 dev eth0", *self.inside)
        ip("link set eth0 up", *self.inside)

    def fetch(self, url: str) -> None:
        status = subprocess.check_output(
            [*self.inside, "curl", "-qsS", "-m30", "-o", os.devnull, "-w", "%{http_code}", url],
            env={"PATH": os.environ["PATH"], **self.environment}, text=True,
        )
        print(f"    guest: {url} {'allowed' if status == '200' else 'refused'} ({status})")

    def close(self) -> None:
        self.holder.communicate()


def answer_approval(postern: Postern, events: Iterator[tuple[str, Json]]) -> None:
    """Waits for the next one. A real daemon would ask its user."""
    approval = next(data for name, data in events if name == "approval")
    option = "allow" if approval["target"] == "docs.test:80" else "dismiss"
    print(f"event: {approval['sandbox']} asks for {approval['target']}; {option}")
    postern.call("POST", f"/v1/approvals/{approval['id']}", {"option": option})


def live(postern: Postern, guest: Guest) -> None:
    guest.environment = postern.call("PUT", "/v1/sandboxes/vm1", {
        "source": [GUEST],
        "phase": "install",
        "kits": [{"name": "tool", "descriptor": KIT.read_text()}],
        "approve": True,
    })["env"]
    guest.fetch("http://packages.test/tool.tar")

    guest.environment = postern.call("PATCH", "/v1/sandboxes/vm1", {"phase": "runtime"})["env"]
    guest.fetch("http://api.test/v1/items")

    with postern.open("GET", "/v1/events?type=approval&sandbox=vm1") as stream:
        events = read_events(stream)
        for url in "http://packages.test/tool.tar", "http://docs.test/":
            guest.fetch(url)
            answer_approval(postern, events)
    guest.fetch("http://docs.test/")

    postern.call("DELETE", "/v1/sandboxes/vm1")
    guest.fetch("http://api.test/v1/items")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proxyd", nargs="?", default="proxyd", help="the program, if not on PATH")
    proxyd = parser.parse_args().proxyd
    if not shutil.which(proxyd):
        parser.error(f"cannot find {proxyd}; build it and give its path, such as build/bin/proxyd")
    with stage.appliance(proxyd, GATEWAY) as control, contextlib.closing(Guest()) as guest:
        live(Postern(control), guest)


if __name__ == "__main__":
    main()
