"""Repeats work at a bounded rate, and counts what came of it."""

import sys
import threading
import time
from collections import Counter
from typing import Callable, Iterator, NamedTuple

from ..process import Failure

EXAMPLES = 3  # failures of each kind that are quoted


class Activity(NamedTuple):
    name: str
    per_second: float  # at most
    step: Callable[[], None]  # raises if the outcome is not the one that is due


def require(what: str, found: object, *due: object) -> None:
    if found not in due:
        raise Failure(f"{what}: {found!r:.200} where {' or '.join(map(repr, due)):.200} was due")


def paced(per_second: float, seconds: float) -> Iterator[None]:
    """Lost time is not made up for, so there are no bursts."""
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        yield
        time.sleep(max(0, start + 1 / per_second - time.monotonic()))


class Tally:
    def __init__(self) -> None:
        self.done: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self.examples: list[str] = []

    def attempt(self, name: str, step: Callable[[], None]) -> bool:
        try:
            step()
        except Exception as error:  # whatever it is, the run goes on and reports it
            self.failed[name] += 1
            if self.failed[name] <= EXAMPLES:
                self.examples.append(f"{time.strftime('%T')} {name}: {error!r}")
                print(f"failed: {self.examples[-1]}", file=sys.stderr)
            return False
        self.done[name] += 1
        return True

    def repeat(self, activity: Activity, stop: threading.Event) -> None:
        for _ in paced(activity.per_second, float("inf")):
            self.attempt(activity.name, activity.step)
            if stop.is_set():
                return

    def add(self, other: "Tally") -> None:
        self.done.update(other.done)
        self.failed.update(other.failed)
        self.examples += other.examples
