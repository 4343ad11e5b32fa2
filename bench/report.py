"""Figures as JSON and as a table. Only ratios within one run are comparable."""

import os
import platform
import statistics
from pathlib import Path
from typing import Any, Sequence

Json = dict[str, Any]


def describe_machine() -> Json:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    models = (value.strip() for key, _, value in lines if key.strip() == "model name")
    return {
        "cpu": next(models, platform.machine()),
        "cores": os.cpu_count(),
        "kernel": platform.release(),
    }


def format_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def spread(values: Sequence[float]) -> Json:
    return {
        "median": statistics.median(values), "min": min(values), "max": max(values), "runs": values
    }


def format_spread(figures: Any) -> str:
    if not figures:
        return "-"
    digits = 2 if figures["median"] < 10 else 0
    return "{median:.{0}f} ({min:.{0}f} to {max:.{0}f})".format(digits, **figures)
