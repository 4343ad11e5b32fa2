"""An edited, shortened, removed or reordered audit file is detected, and nothing else is blamed."""

import hashlib
import json
import random
import shutil
import subprocess
import uuid

import pytest

from harness.namespace import small_disk
from harness.postern import Postern
from harness.waiting import wait_until
from harness.wire import head


def seal_of(file):
    return json.loads(file.read_bytes().splitlines()[-1])["seal"]


def chain_of(postern):
    return sorted((postern.home / "audit").glob("*.jsonl"), key=lambda f: seal_of(f)["number"])


def write_files(postern, count):
    """Each is sealed by a command, and holds two records."""
    postern.configure({"audit.rotate_events": 2})
    for _ in range(2 * count):
        postern.allow(f"{uuid.uuid4()}.test")
    return chain_of(postern)


def save_key(postern):
    file = postern.folder / "node.pub"
    file.write_text(postern.ctl("audit", "key").stdout)
    return str(file)


def rewrite(file, change):
    file.write_bytes(change(file.read_bytes()))


def swap(one, other):
    first, second = one.read_bytes(), other.read_bytes()
    one.write_bytes(second)
    other.write_bytes(first)


# What is done to four files, the one to be named, and a part of the reason.
DAMAGE = [
    (lambda f: rewrite(f[1], lambda b: b.replace(b".test", b".tesT", 1)), 1, "were changed"),
    (lambda f: rewrite(f[3], lambda b: b.replace(b'"records":2', b'"records":3')), 3, "signature"),
    (lambda f: rewrite(f[2], lambda b: b.partition(b"\n")[2]), 2, "has 1 records"),
    (lambda f: rewrite(f[1], lambda b: b[:-1]), 1, "cut"),
    (lambda f: [rewrite(f[n], lambda b: b"") for n in (1, 3)], 1, "cut"),
    (lambda f: f[0].unlink(), 0, "missing"),
    (lambda f: f[2].unlink(), 2, "missing"),
    (lambda f: swap(f[1], f[2]), 1, "swapped"),
    (lambda f: f[1].rename(f[1].with_name("other.jsonl")), 1, "renamed"),
    (lambda f: f[1].rename(f"{f[1]}.tmp"), 1, "renamed to .tmp"),
]


def test_the_first_bad_file_is_named(postern, tmp_path):
    files = write_files(postern, 4)
    assert postern.json("audit", "verify")["files"] == 4
    for number, (damage, bad, reason) in enumerate(DAMAGE):
        copy = shutil.copytree(postern.home / "audit", tmp_path / f"copy{number}")
        damage([copy / file.name for file in files])
        said = postern.ctl("audit", "verify", str(copy), status=1).stdout
        assert files[bad].name in said and reason in said
        assert not any(file.name in said for file in files[:bad])
        if reason == "swapped":
            assert f"{files[bad].name}: " in said
    (postern.home / "audit/foreign.jsonl").write_text("{}\n")
    assert postern.json("audit", "verify", status=1)["file"] == "foreign.jsonl"


def test_a_third_party_verifies_by_the_manual(postern, tmp_path):
    files, key, previous = write_files(postern, 2), save_key(postern), None
    der = subprocess.check_output(["openssl", "pkey", "-pubin", "-in", key, "-outform", "DER"])
    for number, file in enumerate(files, 1):
        *records, line = file.read_bytes().splitlines(keepends=True)
        seal = seal_of(file)
        assert seal["sha256"] == hashlib.sha256(b"".join(records)).hexdigest()
        assert (seal["file"], seal["number"], seal["records"]) == (file.name, number, len(records))
        assert seal["key_id"] == hashlib.sha256(der[-32:]).hexdigest()[:16]
        assert seal.get("previous") == previous
        (tmp_path / "signed").write_bytes(line[:-146])
        (tmp_path / "signature").write_bytes(bytes.fromhex(seal["signature"]))
        subprocess.run(["openssl", "pkeyutl", "-verify", "-pubin", "-inkey", key, "-rawin",
                        "-in", "signed", "-sigfile", "signature"], cwd=tmp_path, check=True)
        previous = {"file": file.name, "hash": hashlib.sha256(line).hexdigest(), "number": number}
    assert previous["hash"] in postern.ctl("audit", "verify").stdout


def test_files_shipped_from_two_nodes_verify_with_their_keys(postern, programs, net, tmp_path):
    (tmp_path / "second").mkdir()
    nodes = [postern, Postern(programs, tmp_path / "second", net)]
    collected, no_home = tmp_path / "collected", tmp_path / "no-home"
    collected.mkdir()
    one, two = (("--key", save_key(node)) for node in nodes)

    def verify(*flags, status):
        return postern.json("audit", "verify", str(collected), "--home", str(no_home), *flags,
                            status=status)

    assert "holds no file" in verify(*one, status=1)["reason"]
    for number in (0, 1, 0):
        (collected / str(number)).mkdir(exist_ok=True)
        [file] = write_files(nodes[number], 1)
        newest = file.rename(collected / str(number) / file.name)
    answer = verify(*one, *two, status=0)
    assert answer["files"] == 3
    both = tmp_path / "both.pub"
    both.write_text("".join(node.ctl("audit", "key").stdout for node in nodes))
    assert verify("--key", str(both), status=0)["files"] == 3
    (tmp_path / "elsewhere").mkdir()
    (collected / "link").symlink_to(tmp_path / "elsewhere")
    for name in ("x.jsonl.1", "x.jsonl.gz", "x.JSONL", "link/x.jsonl"):
        (collected / name).write_text("{}\n")
        assert verify(*one, *two, status=1)["file"] == name.removeprefix("link/")
        (collected / name).unlink()
    assert "not one of those" in verify(*two, status=1)["reason"]
    assert "--key" in verify(status=2)["error"]["message"]
    last = ("--head", answer["chains"][0]["head"]["hash"])
    verify(*one, *two, *last, status=0)
    newest.unlink()
    assert "newest files were removed" in verify(*one, *two, *last, status=1)["reason"]
    assert not no_home.exists()


def test_a_missing_key_does_not_begin_another_chain(postern):
    write_files(postern, 1)
    key = postern.home / "audit.key"
    assert key.stat().st_mode & 0o777 == 0o600
    key.unlink()
    assert "restore it" in postern.run("proxyd", status=2).stderr
    assert not key.exists()


def test_a_lost_head_with_no_file_does_not_restart_the_numbers(postern, tmp_path):
    [file] = write_files(postern, 1)
    shipped = file.rename(tmp_path / file.name)
    (postern.home / "audit.head").unlink()
    assert "copy the newest" in postern.run("proxyd", status=2).stderr
    shipped.rename(file)
    assert [seal_of(each)["number"] for each in write_files(postern, 1)] == [1, 2]


def test_the_newest_file_cannot_pass_for_an_open_one(postern):
    newest = write_files(postern, 2)[-1]
    rewrite(newest, lambda b: b.partition(b"\n")[0] + b"\n")
    newest.rename(f"{newest}.tmp")
    for folder in ((), (str(newest.parent),)):
        answer = postern.json("audit", "verify", *folder, status=1)
        assert answer["file"] == f"{newest.name}.tmp" and "lost its seal" in answer["reason"]


def test_missing_files_are_told_from_the_first_and_after_a_prune(postern):
    files = write_files(postern, 4)
    files[1].unlink()
    files[2].unlink()
    reason = postern.json("audit", "verify", status=1)["reason"]
    assert reason.startswith(f"file number 2 after {files[0].name} is the first of 2")
    for missing in (2, 0):
        postern.ctl("audit", "prune", "--max-bytes", "0", "--force")
        details = postern.records("policy_action")[-1]["policy_action"]["details"]
        assert details["missing"] == missing
        said = postern.ctl("audit", "verify")
        assert "had gone missing" in said.stdout + said.stderr
        assert postern.json("audit", "verify")["chains"][0]["pruned_missing"] == 2


def write_large_file(postern):
    postern.start()
    for _ in range(60):
        postern.dial().get(f"http://{uuid.uuid4()}.test/")
    postern.stop()


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(4 << 20))


@pytest.mark.parametrize("mounted, daemon", [("audit", False), (".", False), (".", True)])
def test_pruning_works_on_a_full_disk(postern, mounted, daemon):
    disk = postern.home / mounted
    disk.mkdir(parents=True, exist_ok=True)
    with small_disk(disk, 4 << 20):
        write_large_file(postern)
        if daemon:
            postern.start()
        fill(disk)
        assert postern.json("audit", "prune", "--max-bytes", "0", "--force")["files"] == 1
        assert postern.json("audit", "verify")["chains"][0]["pruned_through"] == 1
        if daemon:
            postern.stop()


def test_retention_frees_a_full_disk(postern):
    disk = postern.home / "audit"
    disk.mkdir(parents=True)
    with small_disk(disk, 4 << 20):
        write_large_file(postern)
        [old] = chain_of(postern)
        postern.configure({"audit.retention": "2s", "audit.rotate_bytes": 3800})
        postern.start()
        fill(disk)
        for _ in range(20):
            postern.dial().get(f"http://{uuid.uuid4()}.test/")
        wait_until(lambda: not old.exists(), "the prune")
        postern.stop()
        [chain] = postern.json("audit", "verify")["chains"]
        assert chain["pruned_through"] and not chain["pruned_missing"]


def test_help_has_one_audit_group(postern):
    lines = postern.ctl("--help").stdout.lower().splitlines()
    assert len([line for line in lines if "audit" in line and not line.startswith(" ")]) == 1


def test_pruning_keeps_the_chain_and_excuses_nothing_else(either):
    either.ctl("settings", "set", "audit.rotate_bytes", "1")
    for number in range(3):
        either.allow(f"host{number}.test")
    wait_until(lambda: not list(either.home.glob("audit/*.tmp")), "the files to be sealed")
    files = chain_of(either)
    third = json.loads(files[2].read_bytes().splitlines()[-1])["timestamp"]
    prune = ("audit", "prune", "--before", third)
    assert either.json(*prune, "--dry-run")["files"] == 2
    assert "--force" in either.ctl(*prune, status=2).stderr
    assert "--before" in either.ctl("audit", "prune", "--before", "soon", status=2).stderr
    assert chain_of(either) == files

    either.ctl(*prune, "--force")
    assert chain_of(either)[0] == files[2]
    details = either.records("policy_action")[-1]["policy_action"]["details"]
    assert (details["first"], details["last"]) == (files[0].name, files[1].name)
    either.ctl("audit", "verify")
    for flags in (("--max-bytes", "0"), ("--older-than", "0")):
        assert either.json("audit", "prune", *flags, "--force")["files"]
        either.ctl("audit", "verify")
    either.ctl("settings", "unset", "audit.rotate_bytes")
    oldest = chain_of(either)[0]
    oldest.unlink()
    assert either.json("audit", "verify", status=1)["file"] == oldest.name


@pytest.mark.parametrize("setting", [{"audit.max_bytes": "16KiB"}, {"audit.retention": "1s"}],
                         ids=lambda setting: next(iter(setting)))
def test_verify_passes_beside_a_daemon_that_rotates_and_prunes(net, postern, setting):
    net.http("api.test")
    postern.configure(setting | {"audit.rotate_bytes": 2048})
    postern.start()
    postern.allow("api.test")
    client = postern.dial()
    client.get("http://api.test/")
    client.get("http://api.test/")
    wait_until(lambda: list(postern.home.glob("audit/*.jsonl")), "a seal")

    def pruned():
        for _ in range(10):
            client.get("http://api.test/")
        return postern.json("audit", "verify")["chains"][0]["pruned_through"]

    wait_until(pruned, "a prune")


@pytest.mark.parametrize("kills", [4, pytest.param(40, marks=pytest.mark.full)])
def test_kill_9_under_load_loses_no_record_and_breaks_no_chain(net, postern, kills):
    origin, chance = net.http("api.test"), random.Random(kills)
    postern.configure({"audit.rotate_bytes": 8192})
    postern.allow("api.test")
    postern.start()
    for run in range(kills):
        moment = len(origin.requests) + chance.randrange(1, 120)
        for client in range(4):
            lines = (f"GET http://api.test/{run}/{client}/{n} HTTP/1.1" for n in range(300))
            postern.dial().send(b"".join(head(line, {"Host": "api.test"}) for line in lines))
        wait_until(lambda: len(origin.requests) >= moment, "traffic")
        postern.kill()
        postern.start()
        postern.ctl("audit", "verify")
    wait_until(lambda: origin.idle, "the origin to read the rest")
    postern.stop()
    recorded = {record["http_request"]["path"] for record in postern.records("http_request")}
    assert set(origin.targets) <= recorded
    answer = postern.json("audit", "verify")
    assert answer["open"] == 0 and answer["recovered"] > 1
