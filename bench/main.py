"""Measures the CPU that proxyd and its peers spend on a unit of work.

The proxy has one core; the origin and the load share another. Peers take turns within each
round, so that a machine whose speed drifts treats them alike. A wrong response or a missing
audit record fails the run.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import Sequence

from . import apply, query, scrub, startup
from .measure import measure
from .peers import PEERS, Peer, Postern
from .process import Failure
from .report import Json, describe_machine, format_table, spread, summarise
from .stage import Stage
from .workloads import WORKLOADS, Workload


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peer", action="append", choices=PEERS, help="only this; repeatable")
    parser.add_argument(
        "--workload", action="append",
        choices=[
            *(workload.name for workload in WORKLOADS),
            startup.NAME, apply.NAME, scrub.NAME, query.NAME,
        ],
        help="only this; repeatable",
    )
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2.5, help="a run; default: %(default)s")
    parser.add_argument(
        "--entries", type=int, default=1_000_000, help="of a policy file; default: %(default)s"
    )
    parser.add_argument(
        "--records", type=int, default=1_000_000, help="of an audit trail; default: %(default)s"
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 600:
        parser.error("--rounds must be at least 1, and --seconds above 0 and at most 600")
    if not 10 <= arguments.entries <= 2_000_000:
        parser.error("--entries must be from 10 to 2000000")
    if not 1000 <= arguments.records <= 10_000_000:
        parser.error("--records must be from 1000 to 10000000")
    return arguments


def compare(peers: Sequence[Peer], workload: Workload, rounds: int, seconds: float) -> Json:
    able = [peer for peer in peers if workload.route in peer.ports]
    costs: dict[str, list[float]] = {peer.name: [] for peer in able}
    for number in range(rounds):
        print(f"{workload.name}: round {number + 1} of {rounds}", file=sys.stderr)
        for peer in reversed(able) if number % 2 else able:
            costs[peer.name].append(measure(peer, workload, seconds))
    return summarise(workload, costs)


def run(arguments: argparse.Namespace) -> Json:
    workloads = [w for w in WORKLOADS if not arguments.workload or w.name in arguments.workload]
    kinds = [kind for name, kind in PEERS.items() if not arguments.peer or name in arguments.peer]
    rounds, seconds = arguments.rounds, arguments.seconds
    with contextlib.ExitStack() as cleanup:
        sizes = {apply.BODY_BYTES, *(workload.body_bytes for workload in workloads)}
        stage = Stage(cleanup, arguments.programs.resolve(), sizes)
        peers = [kind(stage) for kind in kinds]
        results = [compare(peers, workload, rounds, seconds) for workload in workloads]
        ours = next((peer for peer in peers if isinstance(peer, Postern)), None)
        wanted = not arguments.workload or startup.NAME in arguments.workload
        added = startup.measure(ours, rounds, seconds) if ours and wanted else None
        wanted = not arguments.workload or apply.NAME in arguments.workload
        applied = apply.measure(stage, arguments.entries) if ours and wanted else []
        wanted = not arguments.workload or scrub.NAME in arguments.workload
        scrubbed = scrub.compare(stage, rounds, seconds) if ours and wanted else []
    wanted = not arguments.workload or query.NAME in arguments.workload
    programs = arguments.programs.resolve()
    queried = query.compare(programs, arguments.records, rounds) if ours and wanted else None
    return {
        "machine": describe_machine(),
        "versions": {peer.name: peer.version for peer in peers},
        "rounds": rounds,
        "seconds": seconds,
        "workloads": results,
        "run_added_ms": spread(added) if added else None,
        "apply": applied,
        "scrub": scrubbed,
        "query": queried,
    }


def main() -> None:
    arguments = parse_arguments()
    try:
        report = run(arguments)
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")
    print(json.dumps(report, indent=2) if arguments.json else format_table(report))


if __name__ == "__main__":
    main()
