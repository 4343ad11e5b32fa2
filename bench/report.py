"""Figures as JSON and as a table. Only ratios within one run are comparable."""

import os
import platform
import statistics
from pathlib import Path
from typing import Any, Sequence

from .peers import Postern
from .workloads import Workload

Json = dict[str, Any]


def describe_machine() -> Json:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    models = (value.strip() for key, _, value in lines if key.strip() == "model name")
    return {
        "cpu": next(models, platform.machine()),
        "cores": os.cpu_count(),
        "kernel": platform.release(),
    }


def summarise(workload: Workload, costs: dict[str, list[float]]) -> Json:
    """`costs` has each peer's figure in each round. A ratio pairs two from the same round."""
    ours = costs.get(Postern.name)
    return {
        "name": workload.name,
        "description": workload.description,
        "unit": workload.unit,
        "cpu": {peer: spread(figures) for peer, figures in costs.items()},
        "ratio": {
            peer: spread([our / their for our, their in zip(ours, figures)])
            for peer, figures in costs.items()
            if ours and peer != Postern.name
        },
    }


def format_table(report: Json) -> str:
    peers = list(report["versions"])
    others = [peer for peer in peers if any(peer in row["ratio"] for row in report["workloads"])]
    rows = [["CPU for", *peers, *(f"{Postern.name} / {peer}" for peer in others)]]
    for row in report["workloads"]:
        rows.append([
            f"{row['description']} ({row['unit']})",
            *(_format_spread(row["cpu"].get(peer)) for peer in peers),
            *(_format_spread(row["ratio"].get(peer)) for peer in others),
        ])
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if not report["workloads"]:
        lines.clear()
    if added := report["run_added_ms"]:
        lines.append(f"Time that `policyctl run` adds to a command (ms): {_format_spread(added)}")
    lines += [
        "Applying {entries:,} entries, {shape}, once: {seconds:.2f} s, proxyd's peak "
        "{peak_mib:.0f} MiB; slowest of {requests} requests {slowest_request_ms:.0f} ms"
        .format(**run) for run in report["apply"]
    ]
    lines += [
        f"CPU for a scrubbed download / one with --no-scrub, {row['body']}: "
        f"{_format_spread(row['ratio'])}" for row in report["scrub"]
    ]
    if query := report["query"]:
        lines += [
            f"CPU of {query['jq']} / `audit query`, {query['records']:,} records: "
            f"{_format_spread(query['speed_ratio'])}; the query's seconds: "
            f"{_format_spread(query['seconds']['all'])}",
            "Its peak memory / that for a tenth of the records: "
            f"{_format_spread(query['memory_ratio'])}; KiB: "
            f"{_format_spread(query['peak_kib']['all'])}",
        ]
    return "\n".join([
        *lines,
        "",
        f"Median (least to most) of {report['rounds']} interleaved runs of {report['seconds']} s.",
        "{cpu}, {cores} cores, Linux {kernel}.".format(**report["machine"]),
        *report["versions"].values(),
    ])


def spread(values: Sequence[float]) -> Json:
    return {
        "median": statistics.median(values), "min": min(values), "max": max(values), "runs": values
    }


def _format_spread(figures: Any) -> str:
    if not figures:
        return "-"
    digits = 2 if figures["median"] < 10 else 0
    return "{median:.{0}f} ({min:.{0}f} to {max:.{0}f})".format(digits, **figures)
