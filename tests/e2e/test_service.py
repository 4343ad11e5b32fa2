"""proxyd as a service: what it tells its manager, and root's commands in its user's home."""

import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest
from harness.postern import Postern
from harness.privilege import needs_real_root
from harness.waiting import PATIENCE

USER = 4242


@pytest.fixture(params=["path", "abstract"])
def manager(request, postern, tmp_path):
    """Gives the next message on $NOTIFY_SOCKET."""
    name = str(tmp_path / "notify") if request.param == "path" else "@manager"
    postern.environment["NOTIFY_SOCKET"] = name
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.settimeout(PATIENCE)
        yield lambda: dict(line.split("=") for line in listener.recv(4096).decode().splitlines())


def test_the_manager_hears_of_each_state(postern, manager):
    postern.start()
    ready = {"READY": "1", "MAINPID": postern.process.name}
    assert manager() == ready
    for settings in ({"timeouts.idle": "5m"}, {"nonsense": 1}):
        postern.configure(settings)
        postern.send_signal(signal.SIGHUP)
        assert manager().keys() == {"RELOADING", "MONOTONIC_USEC"}
        assert manager() == ready
    postern.stop()
    assert manager() == {"STOPPING": "1"}


def test_a_missing_manager_is_a_warning_and_commands_never_learn_of_it(postern, net, tmp_path):
    postern.environment["NOTIFY_SOCKET"] = str(tmp_path / "absent")
    postern.start()
    assert "cannot notify the service manager" in postern.log
    origin = net.https("api.test")
    postern.allow("api.test")
    secret = postern.json("secret", "set-custom", "--host", "api.test",
                          "--command", "echo socket-is-${NOTIFY_SOCKET-unset}")
    postern.fetch("https://api.test/", fields=[("Authorization", secret["placeholder"])])
    assert origin.values("Authorization") == ["socket-is-unset"]


@needs_real_root
def test_root_works_in_another_users_home_as_that_user(programs, net):
    with tempfile.TemporaryDirectory() as folder:
        postern = Postern(programs, Path(folder), net)
        postern.configure({"upstream.ca_file": None})
        for path in (folder, postern.home, postern.home / "config.yaml"):
            os.chown(path, USER, USER)
        postern.check_batch([{"target": "a.test"}])
        postern.set_secret("a.test")
        postern.ctl("settings", "set", "timeouts.idle", "5m")
        postern.ctl("ca", "export")
        assert "another user's" in postern.ctl("run", "--", "true", status=2).stderr
        made = {path.name: path.stat() for path in postern.home.rglob("*")}
        assert {"postern.db", "secrets.key", "lock", "audit"} <= made.keys()
        assert {(info.st_uid, info.st_gid) for info in made.values()} == {(USER, USER)}
