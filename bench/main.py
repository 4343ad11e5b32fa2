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

from . import apply, fleet, query, rules, scale, scrub, startup, traffic
from .lineup import PEERS
from .process import Failure
from .report import Json, describe_machine, format_columns
from .section import Run, Section
from .workloads import WORKLOADS

SECTIONS = (
    Section(traffic.NAME, "all of the above", traffic.compare, traffic.describe),
    Section(scale.START, "starting with many domains", scale.compare_starts, scale.describe_starts),
    Section(scale.ADD, "adding a rule or a sandbox beside many entries",
            scale.compare_additions, scale.describe_additions),
    Section(rules.NAME, "a decision among many entries", rules.measure, rules.describe),
    Section(startup.NAME, "what policyctl run adds", startup.measure, startup.describe),
    Section(apply.NAME, "applying a large policy file", apply.measure, apply.describe, slow=True),
    Section(scrub.NAME, "scrubbing a bulk download", scrub.compare, scrub.describe, slow=True),
    Section(fleet.NAME, "a publish through etcd to three nodes", fleet.measure, fleet.describe,
            slow=True),
    Section(query.NAME, "audit query over many records",
            lambda run: query.compare(run.programs, run.arguments.records, run.rounds),
            query.describe, slow=True),
)


def describe_choices() -> str:
    rows = [
        *((workload.name, workload.description) for workload in WORKLOADS),
        *((section.name, section.description) for section in SECTIONS),
    ]
    return "\n  ".join(["workloads and sections:", *format_columns(rows)])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description=__doc__, epilog=describe_choices(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peer", action="append", choices=PEERS, help="only this; repeatable")
    parser.add_argument(
        "--workload", action="append", metavar="NAME",
        choices=[*(workload.name for workload in WORKLOADS), *(each.name for each in SECTIONS)],
        help="only this workload or section, from the list below; repeatable",
    )
    slow = ", ".join(section.name for section in SECTIONS if section.slow)
    parser.add_argument("--all", action="store_true", help=f"also the slow sections: {slow}")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds, and lists")
    parser.add_argument("--rounds", type=int, help="default: 5, or 3 with --quick")
    parser.add_argument("--seconds", type=float, help="of a round; default: 1.5, or 0.5")
    parser.add_argument("--entries", type=int, help="of a policy; default: 1000000, or 100000")
    parser.add_argument(
        "--records", type=int, default=1_000_000, help="of an audit trail; default: %(default)s"
    )
    parser.add_argument(
        "--policy", type=Path, metavar="FILE",
        help="with --workload rules: measure this policy file instead of made-up lists",
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = 3 if arguments.quick else 5
    if arguments.seconds is None:
        arguments.seconds = 0.5 if arguments.quick else 1.5
    if arguments.entries is None:
        arguments.entries = 100_000 if arguments.quick else 1_000_000
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds above 0 and at most 60")
    if not 10 <= arguments.entries <= 2_000_000:
        parser.error("--entries must be from 10 to 2000000")
    if not 1000 <= arguments.records <= 10_000_000:
        parser.error("--records must be from 1000 to 10000000")
    if arguments.policy and rules.NAME not in (arguments.workload or ()):
        parser.error("--policy needs --workload rules")
    if arguments.policy and not arguments.policy.is_file():
        parser.error(f"--policy: {arguments.policy} is not a file")
    return arguments


def is_chosen(section: Section, arguments: argparse.Namespace) -> bool:
    if arguments.all or not arguments.workload:
        return arguments.all or not section.slow
    if section.name == traffic.NAME:
        return bool(traffic.chosen_workloads(arguments))
    return section.name in arguments.workload


def run_sections(arguments: argparse.Namespace) -> Json:
    with contextlib.ExitStack() as cleanup:
        run = Run(arguments, cleanup)
        results = {each.name: each.run(run) for each in SECTIONS if is_chosen(each, arguments)}
    return {
        "machine": describe_machine(),
        "versions": sorted(run.versions),
        "rounds": run.rounds,
        "seconds": run.seconds,
        **results,
    }


def format_report(report: Json) -> str:
    parts = [each.format(report[each.name]) for each in SECTIONS if each.name in report]
    parts.append([
        f"Median (least to most) of {report['rounds']} interleaved runs of {report['seconds']} s.",
        "{cpu}, {cores} cores, Linux {kernel}.".format(**report["machine"]),
        *report["versions"],
    ])
    return "\n\n".join("\n".join(lines) for lines in parts)


def main() -> None:
    arguments = parse_arguments()
    try:
        report = run_sections(arguments)
    except (Failure, OSError) as failure:
        sys.exit(f"error: {failure}")
    print(json.dumps(report, indent=2) if arguments.json else format_report(report))


if __name__ == "__main__":
    main()
