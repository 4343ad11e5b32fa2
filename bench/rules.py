"""What a decision costs as a list grows, beside a linear scan. bench-rules does the timing."""

import json
import statistics
import sys
from typing import Sequence

from .process import Failure, output_of
from .report import Json, format_columns, format_spread, spread
from .section import Run

NAME = "rules"
MOST_REGEXES = 10_000
MIB = 1024 * 1024

KINDS = {
    "names": "names",
    "globs": "globs",
    "sibling-globs": "globs under one suffix",
    "cidrs": "CIDRs",
    "name-rules": "names, a rule each",
    "http": "HTTP rules on one host",
    "regexes": "regular expressions",
}
ANSWERS = {"hits": 1, "misses": 0}  # and the share that a rule of a made-up list must match


def measure(run: Run) -> list[Json]:
    if policy := run.arguments.policy:
        return _measure_lists(run, "policy", policy.name, [str(policy)])
    rows = []
    for kind, description in KINDS.items():
        most = min(run.arguments.entries, MOST_REGEXES if kind == "regexes" else sys.maxsize)
        sizes = sorted({min(100, most), min(10_000, most), most})
        rows += _measure_lists(run, kind, description, [str(size) for size in sizes])
    for row in rows:
        for answer, share in ANSWERS.items():
            if row[answer]["matched"] != share or not row[answer]["compared"]:
                raise Failure(f"wrong {answer} among {row['entries']:,} {row['description']}")
    return rows


def _measure_lists(run: Run, kind: str, description: str, lists: Sequence[str]) -> list[Json]:
    print(f"{NAME}: {description}", file=sys.stderr)
    rows = json.loads(output_of([run.programs / "bench-rules", str(run.rounds), kind, *lists], {}))
    return [
        {
            "kind": kind, "description": description, **row,
            **{answer: _summarise(row[answer], rows[0][answer]) for answer in ANSWERS},
        }
        for row in rows
    ]


def _summarise(figures: Json, shortest: Json) -> Json:
    """A ratio pairs two figures from the same round."""
    median = statistics.median(figures["ns"])
    return {
        **figures,
        "ns": spread(figures["ns"]),
        "matched": statistics.fmean(figures["matched"]),
        "per_second": 1e9 / median,
        "ratio_to_shortest": spread([a / b for a, b in zip(figures["ns"], shortest["ns"])]),
        "scan_ratio": figures["scan_ns"] / median,
    }


def describe(rows: list[Json]) -> list[str]:
    decisions = [[
        "Decisions among", "entries", "asked", "matched", "a second", "CPU (ns)",
        "/ shortest list", "linear scan / index",
    ]]
    lists = [["Compiling", "entries", "CPU (ms)", "index (MiB)", "rules (MiB)"]]
    for row in rows:
        start = [row["description"], f"{row['entries']:,}"]
        decisions += [[*start, answer, *_describe_answer(row[answer])] for answer in ANSWERS]
        lists.append([
            *start, f"{row['compile_seconds'] * 1000:,.1f}",
            f"{row['index_bytes'] / MIB:.2f}", f"{row['rule_bytes'] / MIB:.2f}",
        ])
    compared = sum(row[answer]["compared"] for row in rows for answer in ANSWERS)
    return [
        *format_columns(decisions), f"The scan and the index agreed on {compared:,} answers.",
        "", *format_columns(lists),
    ]


def _describe_answer(figures: Json) -> list[str]:
    return [
        f"{figures['matched']:.0%}", f"{figures['per_second']:,.0f}", format_spread(figures["ns"]),
        format_spread(figures["ratio_to_shortest"]), f"{figures['scan_ratio']:,.1f}",
    ]
