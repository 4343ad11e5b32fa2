"""Keeps proxyd under mixed traffic, changes, faults and a rogue sandbox, in a network of its own.

It exits with 1 unless every check passes. A warm-up comes before the given time.
"""

import argparse
import contextlib
import functools
import json
import signal
import sys
from pathlib import Path

from ..process import Failure
from ..report import Json, describe_machine, format_columns
from .checks import CHECKS, Finding, verdict
from .course import Course, Outcome
from .fairness import CALM, PHASES, Phase

MOST_MINUTES = 40  # the whole audit trail is kept, so that its chain can be verified
LOG_LINES = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/soak", description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")
    parser.add_argument(
        "--seed", type=int, default=1,
        help="for the order of phases, the sizes, and where guests vanish; default: %(default)s",
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    arguments = parser.parse_args()
    if not 0 < arguments.minutes <= MOST_MINUTES:
        parser.error(f"--minutes must be above 0 and at most {MOST_MINUTES}")
    return arguments


def describe_phase(phase: Phase, outcome: Outcome) -> Json:
    times = sorted(outcome.milliseconds)
    return {
        "name": phase.name, "visits": len(times), "failed": outcome.failed,
        "median_ms": times[len(times) // 2] if times else None,
        "p99_ms": times[len(times) * 99 // 100] if times else None,
        "rogue": outcome.rogue, "counter": phase.counter, "limit_reached": outcome.limit_reached,
    }


def soak(course: Course, arguments: argparse.Namespace) -> Json:
    def run() -> Finding:
        course.run(arguments.minutes * 60)
        return True, f"{arguments.minutes:g} minutes after the warm-up, with seed {arguments.seed}"

    checks = [verdict("run", run)]
    course.daemon.server.stop()  # which seals its last file
    checks += [verdict(name, functools.partial(check, course)) for name, check in CHECKS.items()]
    tally = course.tally
    return {
        "passed": all(check["passed"] for check in checks), "checks": checks,
        "minutes": arguments.minutes, "seed": arguments.seed,
        "machine": describe_machine(), "version": course.daemon.version,
        "steps": {
            name: {"done": tally.done[name], "failed": tally.failed[name]}
            for name in sorted({*tally.done, *tally.failed})
        },
        "phases": [describe_phase(phase, course.outcomes[phase.name]) for phase in PHASES],
        "failures": tally.examples, "progress": course.progress,
        "log": [
            line for line in course.daemon.log().splitlines() if "reloaded" not in line
        ][-LOG_LINES:],
    }


def format_phases(phases: list[Json]) -> list[str]:
    calm = next(phase for phase in phases if phase["name"] == CALM.name)

    def latency(phase: Json, key: str) -> str:
        if not phase[key] or not calm[key]:
            return "-"
        return f"{phase[key]:.1f} ({phase[key] / calm[key]:.2f})"

    head = ["The rogue", "visits", "failed", "median ms (to calm)", "p99", "its counts", "limit"]
    return format_columns([head, *(
        [phase["name"], f"{phase['visits']:,}", f"{phase['failed']:,}",
         latency(phase, "median_ms"), latency(phase, "p99_ms"),
         ", ".join(f"{count:,} {name}" for name, count in phase["rogue"].items()),
         phase["counter"] and f"{phase['counter']} +{phase['limit_reached']:,}"]
        for phase in phases
    )])


def format_report(report: Json) -> str:
    steps = (
        [name, f"{step['done']:,}", f"{step['failed']:,}"] for name, step in report["steps"].items()
    )
    parts = [
        format_columns([["Step", "done", "failed"], *steps]),
        format_phases(report["phases"]),
        format_columns([
            [check["name"], "ok" if check["passed"] else "FAILED", check["seen"]]
            for check in report["checks"]
        ]),
        report["failures"],
        [] if report["passed"] else ["The end of proxyd's log:", *report["log"]],
        ["{cpu}, {cores} cores, Linux {kernel}.".format(**report["machine"]), report["version"]],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it reports and clears up
    with contextlib.ExitStack() as cleanup:
        try:
            course = Course(cleanup, arguments.programs.resolve(), arguments.seed)
        except (Failure, OSError) as failure:
            sys.exit(f"error: {failure}")
        report = soak(course, arguments)
        print(json.dumps(report, indent=2) if arguments.json else format_report(report), flush=True)
    sys.exit(0 if report["passed"] else 1)


if __name__ == "__main__":
    main()
