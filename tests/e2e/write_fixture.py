#!/usr/bin/python3
"""Writes tests/fixtures/VERSION with the given programs. See docs/compatibility.md."""

import argparse
import contextlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import namespace, sample_home, stored_home
from harness.network import Network
from harness.postern import Json, Postern
from harness.schema import SCHEMA_FILE

RELEASED = "RELEASED"
HOST_NAME = "fixture"
# Postern makes these again, and the bundles hold this machine's roots.
NOT_KEPT = shutil.ignore_patterns("lock", "control.sock", "*.db-shm", "*.db-wal", "ca-bundle.*")
# Wording may improve in later releases.
PROSE = {"reason", "mend", "warnings", "notes", "meaning"}

# Replayed in order, so the last checks meet the local rules that the organisation had set aside.
COMMANDS = """
ls --include-inactive
export
sandbox ls
secret ls
approval ls
log
profile ls
ca show
audit key
audit report --by sandbox
settings get timeouts.idle
settings get limits.pending_approvals
check network banned.test
check network free.test
check network big.models.test --sandbox web
settings unset org.source
check network free.test
check network github.com
check network until.test
check network answered.test --sandbox web
check network api2.range.test:8500
check network 192.0.2.7:5432
check network ads7.test --sandbox build
check network packages.mirror.test --sandbox build
check network packages.mirror.test --sandbox web
check network git.corp.test --sandbox web --address 10.9.0.1
check network wiki.corp.test --sandbox web --address 10.9.0.1
check http https://api.test/v1/a?page=2
check http https://api.test/v1/admin?page=2 --method POST --sandbox web
""".strip().splitlines()


def without_prose(value: Any) -> Any:
    if isinstance(value, list):
        return [without_prose(each) for each in value]
    if isinstance(value, dict):
        return {key: without_prose(each) for key, each in value.items() if key not in PROSE}
    return value


def record_answer(postern: Postern, command: str) -> Json:
    result = postern.ctl(*command.split(), "--json", status=None)
    assert result.returncode in (0, 1), result
    answer = without_prose(json.loads(result.stdout))
    for of_this_run in ("updated_at", "config_file", "revision"):
        answer.pop(of_this_run, None)
    return {"command": command, "status": result.returncode, "answer": answer}


def check_complete(postern: Postern) -> None:
    """A new table or kind of record fails here until sample_home.py uses it."""
    with contextlib.closing(sqlite3.connect(postern.home / "postern.db")) as store:
        for [table] in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            assert store.execute(f"SELECT * FROM {table}").fetchone(), f"{table} is empty"
    for kind in json.loads(SCHEMA_FILE.read_text())["properties"]["action_type"]["enum"]:
        assert postern.records(kind), f"no record is a {kind}"
    for mark in ("fork", "branch", "join"):
        assert any(mark in each["seal"] for each in postern.records("seal")), f"no seal has {mark}"
    changes = [record["policy_action"]["operation"] for record in postern.records("policy_action")]
    assert changes.count("audit.prune") == 1 and "ca.import" in changes, changes


def check_portable(fixture: Path, scratch: Path) -> None:
    for file in filter(Path.is_file, fixture.rglob("*")):
        assert os.fsencode(scratch) not in file.read_bytes(), f"{file.name} holds a local path"


def write(postern: Postern, net: Network, fixture: Path) -> None:
    guest = sample_home.fill(postern, net)
    assert not (postern.home / "postern.db-wal").exists()
    shutil.copytree(postern.home, fixture / "home", ignore=NOT_KEPT)
    check_complete(postern)
    recorded = {
        "guest": guest,
        "ca": postern.ca_pem,
        "head": json.loads((postern.home / "audit.head").read_text())["hash"],
        "injections": sample_home.INJECTIONS,
        "commands": [record_answer(postern, command) for command in COMMANDS],
    }
    (fixture / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")
    check_portable(fixture, postern.folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of proxyd and policyctl")
    parser.add_argument("--release", action="store_true", help="mark it as never to be rewritten")
    arguments = parser.parse_args()
    namespace.gain_privilege()  # so the records name root, whoever runs this
    namespace.enter_new_network()
    namespace.take_host_name(HOST_NAME)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as cleanup:
        scratch = Path(name)
        net = cleanup.enter_context(contextlib.closing(Network(scratch / "pki")))
        postern = Postern(arguments.programs.resolve(), scratch, net)
        cleanup.callback(postern.close)
        version = postern.json("version")["version"]
        target = stored_home.FIXTURES / version
        if (target / RELEASED).exists():
            sys.exit(f"{target} is released and stays as it is; raise the version in "
                     "CMakeLists.txt, build, and run this again")
        draft = scratch / "fixture"
        write(postern, net, draft)
        if arguments.release:
            (draft / RELEASED).write_text(f"Users have homes like this from {version}.\n")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(draft, target, copy_function=shutil.copyfile)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
