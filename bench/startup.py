"""The wall time that `policyctl run` adds to a command, start and end, with a daemon running."""

import statistics
import time

from .peers import Postern
from .report import Json, format_spread, spread
from .section import Run
from .stage import ORIGIN_HOST

NAME = "run"


def measure(run: Run) -> Json:
    """Each round's median, in milliseconds."""
    return {"added_ms": spread([_round(run.peer(Postern), run.seconds) for _ in range(run.rounds)])}


def describe(result: Json) -> list[str]:
    added = format_spread(result["added_ms"])
    return [f"Time that `policyctl run` adds to a command (ms): {added}"]


def _round(postern: Postern, seconds: float) -> float:
    policyctl, home = str(postern.stage.programs / "policyctl"), str(postern.folder / "home")
    confined = (policyctl, "run", "--home", home, "--allow", ORIGIN_HOST, "--")
    added: list[float] = []
    deadline = time.monotonic() + seconds
    while not added or time.monotonic() < deadline:
        added.append(_time(postern, *confined, "true") - _time(postern, "true"))
    return statistics.median(added) * 1000


def _time(postern: Postern, *command: str) -> float:
    start = time.perf_counter()
    postern.run(*command)
    return time.perf_counter() - start
