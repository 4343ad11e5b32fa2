"""The workloads, with proxyd and its peers taking turns."""

import argparse
import sys

from .measure import measure
from .peers import PEERS, Postern
from .report import Json, format_columns, format_spread, spread
from .section import Run
from .workloads import WORKLOADS, Workload

NAME = "traffic"


def chosen_workloads(arguments: argparse.Namespace) -> list[Workload]:
    names = arguments.workload
    everything = arguments.all or not names or NAME in names
    return [workload for workload in WORKLOADS if everything or workload.name in names]


def compare(run: Run) -> list[Json]:
    return [_compare_on(workload, run) for workload in chosen_workloads(run.arguments)]


def _compare_on(workload: Workload, run: Run) -> Json:
    names = run.arguments.peer or PEERS
    able = [run.peer(PEERS[name]) for name in names if workload.route in PEERS[name].ports]
    costs: dict[str, list[float]] = {peer.name: [] for peer in able}
    for number in range(run.rounds):
        print(f"{workload.name}: round {number + 1} of {run.rounds}", file=sys.stderr)
        for peer in reversed(able) if number % 2 else able:
            costs[peer.name].append(measure(peer, workload, run.seconds))
    return summarise(workload, costs)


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


def describe(results: list[Json]) -> list[str]:
    return format_columns([
        [row["name"], peer, format_spread(cpu), format_spread(row["ratio"].get(peer))]
        for row in results for peer, cpu in row["cpu"].items()
    ])
