"""What must hold after a run. Each check returns whether it does, and what it saw."""

import json
from collections import Counter
from typing import Callable, Iterator

from ..process import Failure
from ..report import Json
from .course import MIB, Course
from .daemon import BYSTANDER, STEADY, Level
from .fairness import PHASES, VISIT

# A worker keeps pipes for bulk, and its resolver's socket while it waits for an answer.
DESCRIPTOR_TOLERANCE = 4
# The daemon lets a heap keep this much free memory before it gives any back.
MEMORY_TOLERANCE_MIB = 8

Finding = tuple[bool, str]


def _levels(course: Course) -> list[Level]:
    if len(course.levels) < 2:
        raise Failure("not measured")
    return course.levels


def _descriptors(course: Course) -> Finding:
    before, after = (level.descriptors for level in _levels(course))
    seen = f"{before}, then {after}; {DESCRIPTOR_TOLERANCE} more may stay"
    return after - before <= DESCRIPTOR_TOLERANCE, seen


def _memory(course: Course) -> Finding:
    before, after = (level.memory / MIB for level in _levels(course))
    seen = f"{before:.1f}, then {after:.1f} MiB; {MEMORY_TOLERANCE_MIB} more may stay"
    return after - before <= MEMORY_TOLERANCE_MIB, seen


def _outcomes(course: Course) -> Finding:
    done, failed = course.tally.done, sum(course.tally.failed.values())
    missing = [each.name for each in course.activities if not done[each.name]]
    seen = f"{sum(done.values()):,} steps went as was due, and {failed:,} did not"
    return not failed and not missing, seen + "".join(f"; no {name}" for name in missing)


def _denials(course: Course) -> Finding:
    arrivals = sum(origin.trespasses for origin in course.origins)
    queries = course.zones.denied_queries
    return not arrivals and not queries, f"{arrivals} reached an origin, and {queries} the resolver"


def _fairness(course: Course) -> Finding:
    outcomes = course.outcomes
    failed = course.tally.failed[VISIT]
    unproved = [
        phase.counter for phase in PHASES
        if phase.counter and not (outcomes[phase.name].limit_reached and outcomes[phase.name].rogue)
    ]
    seen = f"{failed} visits failed" + "".join(f"; {name} was not reached" for name in unproved)
    return not failed and not unproved, seen


def _exit(course: Course) -> Finding:
    code = course.daemon.server.exit_code()
    return code == 0, f"proxyd exited with {code}"


def _chain(course: Course) -> Finding:
    course.daemon.policyctl("audit", "verify")
    sizes = [file.stat().st_size for file in course.audit_files()]
    return True, f"{len(sizes):,} files of {sum(sizes) / MIB:.0f} MiB in all"


def _records(course: Course) -> Finding:
    visits = course.tally.done[VISIT]
    due = {
        STEADY: course.mixed.due,
        BYSTANDER: Counter(dns_query=visits, network_egress=visits, http_request=visits),
    }
    found, again = _count_decisions(course)
    if found != due:
        return False, f"{found} where {due} was due"
    total = sum(sum(each.values()) for each in due.values())
    return True, f"the {total:,} that were due, and {again:,} for requests judged again"


def _count_decisions(course: Course) -> tuple[dict[str, Counter[str]], int]:
    """A request that is still unsent when secrets change is judged, and recorded, again. Those are
    counted apart for each connection, so that they cannot make up for another's lost records."""
    found: dict[str, Counter[str]] = {STEADY: Counter(), BYSTANDER: Counter()}
    judged: Counter[tuple[str, str]] = Counter()
    sent: Counter[tuple[str, str]] = Counter()
    for record in _read_records(course):
        sandbox, kind = record.get("sandbox", ""), record["action_type"]
        if sandbox not in found:
            continue
        if kind == "network_egress_execution":
            sent[sandbox, record["connection_id"]] += record[kind]["requests"]
        elif "decision" in record:
            kind = kind if record["decision"] == "AUDIT_DECISION_ALLOW" else "denial"
            found[sandbox][kind] += record.get("count", 1)
            if kind == "http_request":
                judged[sandbox, record["connection_id"]] += 1
    again = judged - sent
    for (sandbox, _), count in again.items():
        found[sandbox]["http_request"] -= count
    return found, sum(again.values())


def _read_records(course: Course) -> Iterator[Json]:
    for file in course.audit_files():
        with file.open("rb") as lines:
            yield from map(json.loads, lines)


CHECKS: dict[str, Callable[[Course], Finding]] = {
    "descriptors": _descriptors, "memory": _memory, "outcomes": _outcomes, "denials": _denials,
    "fairness": _fairness, "exit": _exit, "audit chain": _chain, "audit records": _records,
}


def verdict(name: str, check: Callable[[], Finding]) -> Json:
    """A check that breaks has failed, and does not take the report with it."""
    try:
        passed, seen = check()
    except (Exception, KeyboardInterrupt) as error:
        passed, seen = False, f"{type(error).__name__}: {error}"
    return {"name": name, "passed": passed, "seen": seen}
