"""Fails if a C file includes a header of a module that its own may not use.

Takes the files' paths from the repository's root.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each module may use those before it.
MODULES = [
    "common",
    "rules",
    "authorizer",
    "mitm-ca",
    "credstore",
    "audit",
    "proxyd/http",
    "proxyd/control",
    "proxyd/helper",
    "proxyd/privilege",
    "proxyd/net",
    "proxyd/egress",
    "proxyd/ingress",
    "proxyd/dns",
    "proxyd",
    "policyctl",
    "reference",
]

# Save that policyctl links none of the data path.
BARRED = {
    ("policyctl", used)
    for used in MODULES[MODULES.index("proxyd/helper"):MODULES.index("policyctl")]
}

# These may use anything, and nothing may use them.
OUTSIDE = ("tests/", "bench/")

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def module_of(path: str) -> str | None:
    return next((str(folder) for folder in Path(path).parents if str(folder) in MODULES), None)


def objection(user: str, header: str) -> str | None:
    if header.startswith(OUTSIDE) or ".." in Path(header).parts:
        return f"{user} may include only modules' headers, by their paths from the root"
    used = module_of(header)
    if used and (MODULES.index(used) > MODULES.index(user) or (user, used) in BARRED):
        return f"{user} may not use {used}; move what they share to an earlier module"
    return None


def faults(path: str) -> Iterator[str]:
    user = module_of(path)
    if user is None:
        yield f"{path}: is in no module; add its folder to MODULES in scripts/check_layers.py"
        return
    for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), 1):
        include = INCLUDE.match(line)
        if include and (reason := objection(user, include[1])):
            yield f"{path}:{number}: includes {include[1]}, but {reason}"


def main(paths: list[str]) -> int:
    found = [fault for path in paths if not path.startswith(OUTSIDE) for fault in faults(path)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
