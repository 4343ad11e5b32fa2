"""`policyctl log --follow`."""

import json
import signal
import subprocess

import pytest

from harness.postern import SANITIZER_REPORT
from harness.waiting import PATIENCE, wait_until


class Follower:
    def __init__(self, postern, programs, name, *arguments):
        self._output = postern.folder / name
        with self._output.open("w") as output:
            self.process = start(postern, programs, output, *arguments)

    def lines(self, count):
        """All its lines, once there are that many."""
        wait_until(lambda: self._output.read_bytes().count(b"\n") >= count, f"{count} lines")
        return self._output.read_bytes().splitlines()


def start(postern, programs, output, *arguments):
    process = subprocess.Popen(
        [programs / "policyctl", "log", "--follow", *arguments],
        env=postern.environment, stdout=output, stderr=subprocess.PIPE, text=True,
    )
    assert "Following" in process.stderr.readline()
    return process


def assert_ends_well(process):
    with process:
        try:
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
        assert not SANITIZER_REPORT.search(process.stderr.read())


@pytest.fixture
def follow(proxy, programs):
    followers = []

    def begin(*arguments):
        followers.append(Follower(proxy, programs, f"follow-{len(followers)}", *arguments))
        return followers[-1]

    yield begin
    for follower in followers:
        follower.process.send_signal(signal.SIGINT)
    for follower in followers:
        assert_ends_well(follower.process)


def test_each_new_decision_is_one_line(proxy, net, follow):
    net.tcp("echo.test", 7)
    proxy.allow("echo.test")
    proxy.ctl("sandbox", "add", "web", "--listen", "127.0.0.1:4001")
    proxy.fetch("http://earlier.test/")
    everyone, web = follow(), follow("web", "--json")
    proxy.tunnel("echo.test:7")
    assert everyone.lines(1)[0].split()[1:5] == [b"allow", b"default", b"connect", b"echo.test:7"]
    proxy.dial(("127.0.0.1", 4001)).get("http://denied.test/a?token=hidden")
    line = everyone.lines(2)[1]
    assert line.split()[1:3] == [b"deny", b"web"] and b"denied.test:80" in line
    assert b"no matching allow rule" in line and b"hidden" not in line
    assert [json.loads(line) for line in web.lines(1)] == proxy.records(
        sandbox="web", decision="AUDIT_DECISION_DENY"
    )


def test_a_guests_bytes_stay_text(proxy, follow):
    followers = follow(), follow("--json")
    name = b"a\x1b[2J\n\xc2\x9b\xe2\x80\xae\x7f\xffz.test"
    proxy.dial().send(b"\5\1\0\5\1\0\3" + bytes([len(name)]) + name + b"\0\x50")
    for follower in followers:
        [line] = follower.lines(1)
        assert b"z.test" in line and line.decode().isprintable()


@pytest.mark.settings({"audit.rotate_bytes": "1KiB"})
def test_it_goes_on_across_rotations_and_restarts(proxy, follow):
    follower = follow("--json")
    hosts = []
    for end in [proxy.stop, proxy.kill, proxy.stop]:
        for _ in range(8):
            hosts.append(f"host{len(hosts)}.test:80")
            assert proxy.fetch(f"http://{hosts[-1]}/").status == 403
        end()
        proxy.start()
    assert len(proxy.audit_files()) > 4
    assert [json.loads(line)["resource_id"] for line in follower.lines(len(hosts))] == hosts


def test_it_ends_when_its_reader_does_even_with_no_traffic(proxy, programs):
    process = start(proxy, programs, subprocess.PIPE)
    process.stdout.close()
    assert_ends_well(process)


def test_what_cannot_be_followed_is_an_error(postern):
    assert "start proxyd" in postern.ctl("log", "--follow", status=2).stderr
    postern.start()
    assert "'nobody'" in postern.ctl("log", "nobody", "--follow", status=2).stderr
    assert "--limit" in postern.ctl("log", "--follow", "--limit", "3", status=2).stderr


def test_what_observe_mode_lets_through_is_called_observed(proxy, net, follow):
    net.tcp("echo.test", 7)
    proxy.ctl("sandbox", "set", "default", "--mode", "observe")
    follower = follow()
    proxy.tunnel("echo.test:7")
    assert follower.lines(1)[0].split()[1] == b"observed"
