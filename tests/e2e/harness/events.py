"""A client of /v1/events. It takes nothing but well-formed events that fit docs/openapi.yaml."""

import json
import re
from typing import Any

from .api import routes, validator
from .postern import Postern
from .schema import check_records

EVENT = re.compile(rb"event: ([a-z]+)\ndata: (\{[ -\x7f]*\})\n\n")
HEARTBEAT = b": heartbeat\n\n"

Event = tuple[str, Any]


class Events:
    def __init__(self, postern: Postern, query: str = "") -> None:
        self.wire = postern.dial(postern.home / "control.sock")
        self.wire.send_request("GET", f"/v1/events?{query}", {"Host": "postern"})
        self.head = self.wire.read_head()
        assert self.head.status == 200, self.wire.read_body(self.head)
        content = routes()["GET", "/v1/events"]["responses"]["200"]["content"]
        self._validator = validator(content[self.head.get("Content-Type")]["schema"])
        self._unread = b""
        *self.pending, (_, self.ready) = self.through("ready")

    def read_block(self) -> bytes:
        while b"\n\n" not in self._unread:
            piece = self.wire.read_some()
            assert piece, f"the stream ended after {self._unread!r}"
            self._unread += piece
        block, end, self._unread = self._unread.partition(b"\n\n")
        return block + end

    def next(self) -> Event:
        block = self.read_block()
        if block == HEARTBEAT:
            block = self.read_block()
        match = EVENT.fullmatch(block)
        assert match, block
        name, data = match[1].decode(), json.loads(match[2])
        self._validator.validate({"event": name, "data": data})
        if name in ("allow", "deny"):
            check_records([match[2]])
        return name, data

    def through(self, name: str) -> list[Event]:
        events = [self.next()]
        while events[-1][0] != name:
            events.append(self.next())
        return events
