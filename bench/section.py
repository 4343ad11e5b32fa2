"""One run of the benchmark: its options, and a stage that is built when first needed."""

import argparse
import contextlib
import functools
from pathlib import Path
from typing import Any, Callable, NamedTuple, TypeVar, cast

from .peers import Peer
from .stage import Stage

Kind = TypeVar("Kind", bound=Peer)


class Run:
    def __init__(self, arguments: argparse.Namespace, cleanup: contextlib.ExitStack) -> None:
        self.arguments = arguments
        self.programs: Path = arguments.programs.resolve()
        self.rounds: int = arguments.rounds
        self.seconds: float = arguments.seconds
        self.peers: dict[type[Peer], Peer] = {}
        self.versions: set[str] = set()
        self._cleanup = cleanup

    @functools.cached_property
    def stage(self) -> Stage:
        return Stage(self._cleanup, self.programs)

    def peer(self, kind: type[Kind]) -> Kind:
        """Starts it, unless an earlier section has."""
        if kind not in self.peers:
            self.peers[kind] = kind(self.stage)
            self.versions.add(self.peers[kind].version)
        return cast(Kind, self.peers[kind])


class Section(NamedTuple):
    name: str  # for --workload, and its key in the JSON
    description: str  # for --help
    run: Callable[[Run], Any]  # returns its part of the JSON
    format: Callable[[Any], list[str]]  # turns that into lines
    slow: bool = False  # runs only by name or with --all
