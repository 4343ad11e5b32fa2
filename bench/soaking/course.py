"""The order of a run: fill the caches, warm up, rest, soak, rest."""

import contextlib
import math
import multiprocessing
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Optional

from ..process import Failure
from ..report import Json
from ..stage import Stage
from . import fairness
from .daemon import LEAVES_PER_SECOND, SANDBOX_CONNECTIONS, Daemon, Level
from .fairness import PHASES, Phase
from .mixed import Mixed
from .origins import PORT, TRAP_PORT, Origin, Zones
from .tally import Tally
from .upsets import Changes, Faults

ROUND_SECONDS = 120  # at most. The phases take turns, so that a drifting machine treats them alike
PROGRESS_SECONDS = 60
CACHE_FILL = 9000  # names: more than two workers cache, of leaves or of addresses
POOL_FILL = 1100  # visits: more origins than two workers keep TLS sessions for
FILL_SECONDS = 60  # a shorter run adds too little to the caches to need them full
MIB = 2**20


@dataclass
class Outcome:
    """Of all the turns of one phase."""

    milliseconds: list[float] = field(default_factory=list)
    failed: int = 0
    rogue: Counter[str] = field(default_factory=Counter)
    limit_reached: int = 0


class Course:
    def __init__(self, cleanup: contextlib.ExitStack, programs: Path, seed: int) -> None:
        stage = Stage(cleanup, programs, Zones)
        stage.unpin()
        assert isinstance(stage.dns, Zones)
        self.zones = stage.dns
        self.origins = [Origin(cleanup, port) for port in (PORT, TRAP_PORT)]
        self.daemon = Daemon(stage)
        self.mixed = Mixed(self.daemon, seed)
        self.activities = [
            *self.mixed.activities(), *Faults(self.daemon, self.zones, seed).activities(),
            *Changes(self.daemon).activities(),
        ]
        self.tally = Tally()
        self.outcomes = {phase.name: Outcome() for phase in PHASES}
        self.levels: list[Level] = []  # at rest, before and after
        self.progress: list[Json] = []
        self._body_file = stage.body_file(1024)
        self._chance = random.Random(seed)
        self._started = time.monotonic()
        self._processes = cleanup.enter_context(
            ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
        )

    def run(self, seconds: float) -> None:
        rounds = math.ceil(seconds / ROUND_SECONDS)
        phase_seconds = seconds / rounds / len(PHASES)
        print("warming up", file=sys.stderr)
        if seconds >= FILL_SECONDS:
            self._fill_caches()
        with self._traffic():
            self._round(phase_seconds / 2, outcomes=None)
        self._rest()
        with self._traffic():
            for _ in range(rounds):
                self._round(phase_seconds, self.outcomes)
        self._rest()

    def audit_files(self) -> list[Path]:
        return sorted((self.daemon.folder / "home/audit").glob("audit-*"))

    def _fill_caches(self) -> None:
        self.daemon.limit_leaves(CACHE_FILL)
        submit, ca_file = self._processes.submit, self.daemon.ca_file
        visits = submit(fairness.visit, ca_file, self._body_file, math.inf, POOL_FILL)
        submit(fairness.fill_caches, ca_file, CACHE_FILL).result()
        self.tally.add(visits.result()[0])
        self.daemon.limit_leaves(LEAVES_PER_SECOND)
        self._note("caches filled", self.daemon.level())

    @contextlib.contextmanager
    def _traffic(self) -> Iterator[None]:
        stop = threading.Event()
        threads = [
            *(threading.Thread(target=self.tally.repeat, args=(activity, stop))
              for activity in self.activities),
            threading.Thread(target=self._watch, args=(stop,)),
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def _round(self, seconds: float, outcomes: Optional[dict[str, Outcome]]) -> None:
        for phase in self._chance.sample(PHASES, len(PHASES)):
            outcome = outcomes[phase.name] if outcomes else Outcome()
            self._turn(phase, max(seconds, phase.least_seconds), outcome)

    def _turn(self, phase: Phase, seconds: float, outcome: Outcome) -> None:
        if (code := self.daemon.server.exit_code()) is not None:
            raise Failure(f"proxyd ended with {code}")
        ca_file, before = self.daemon.ca_file, self.daemon.counters()
        rogue = self._processes.submit(fairness.misbehave, phase.name, ca_file, seconds)
        visits = self._processes.submit(fairness.visit, ca_file, self._body_file, seconds)
        self.tally.attempt("rogue's turn", lambda: outcome.rogue.update(rogue.result()))
        tally, milliseconds = visits.result()
        self.tally.add(tally)
        outcome.milliseconds += milliseconds
        outcome.failed += sum(tally.failed.values())
        if phase.counter:
            outcome.limit_reached += self.daemon.counters()[phase.counter] - before[phase.counter]
        time.sleep(phase.settling_seconds)
        self.daemon.await_at_most(open_connections=SANDBOX_CONNECTIONS // 5)

    def _rest(self) -> None:
        self.levels.append(self.daemon.level_at_rest())
        self._note("at rest", self.levels[-1])

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(PROGRESS_SECONDS):
            self.tally.attempt("metrics", lambda: self._note("under load", self.daemon.level()))

    def _note(self, state: str, level: Level) -> None:
        audit = self.daemon.operate("status", {})["audit"]
        self.progress.append({
            "minute": (time.monotonic() - self._started) / 60, "state": state,
            "done": sum(self.tally.done.values()), "failed": sum(self.tally.failed.values()),
            "descriptors": level.descriptors, "memory_mib": level.memory / MIB,
            "audit_mib": audit["bytes"] / MIB,
        })
        print(
            "minute {minute:.1f}, {state}: {done:,} steps done, {failed:,} failed, {descriptors} "
            "descriptors, {memory_mib:.1f} MiB resident, {audit_mib:.0f} MiB of records"
            .format_map(self.progress[-1]), file=sys.stderr,
        )
