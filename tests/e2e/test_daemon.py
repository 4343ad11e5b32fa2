"""proxyd's flags, signals and home."""

import contextlib
import json
import signal
import sqlite3
import stat
import threading

import pytest

from harness.origin import reply
from harness.waiting import PATIENCE, wait_until


def refuses_connections(proxy):
    try:
        proxy.dial().close()
    except ConnectionError:
        return True
    return False


def test_a_missing_home_is_made_private(postern):
    home = postern.folder / "new"
    postern.start("--home", str(home))
    assert postern.fetch("http://api.test/").status == 403
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert {"postern.db", "audit", "control.sock"} <= {path.name for path in home.iterdir()}
    [key] = [file for file in home.glob("*.pem") if "PRIVATE KEY" in file.read_text()]
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_closed_standard_descriptors_are_not_reused(postern):
    postern.start(wrapper=["sh", "-c", 'exec "$@" <&- >&-', "sh"])
    assert [str((postern.process / "fd" / fd).readlink()) for fd in "01"] == ["/dev/null"] * 2


def test_set_overrides_the_file_that_config_names(postern):
    config = postern.folder / "other.yaml"
    config.write_text("workers: 3\nlisten:\n  proxy: [127.0.0.1:4000]\n")
    postern.start("--config", str(config), "--set", "listen.proxy=127.0.0.1:4001,127.0.0.1:4002")
    for port in (4001, 4002):
        assert postern.dial(("127.0.0.1", port)).get("http://api.test/").status == 403
    with pytest.raises(ConnectionRefusedError):
        postern.dial(("127.0.0.1", 4000))
    assert postern.json("status")["workers"] == 3


def test_policy_sets_a_preset_only_if_none_is_set(postern):
    for preset in ("balanced", "allow-all"):
        postern.start("--policy", preset)
        assert postern.json("status")["preset"] == "balanced"
        assert postern.check("network", "github.com")["allowed"]
        assert not postern.check("network", "api.test")["allowed"]
        postern.stop()


def test_check_validates_and_exits(proxy):
    proxy.run("proxyd", "--check")
    proxy.configure({"timeouts.idle": "soon"})
    error = proxy.run("proxyd", "--check", status=2).stderr
    assert "timeouts.idle" in error and "soon" in error and "config.yaml" in error


def test_bad_arguments_are_named(postern):
    for arguments, named in (
        (["--set", "wokers=2"], "workers"),
        (["--set", "workers=many"], "many"),
        (["--set", "workers"], "workers"),
        (["--set", "upstream.ca_file=/absent.pem"], "/absent.pem"),
        (["--config", "/absent.yaml"], "/absent.yaml"),
        (["--policy", "strict"], "balanced"),
        (["--frobnicate"], "--frobnicate"),
    ):
        assert named in postern.run("proxyd", *arguments, status=2).stderr
    assert "--policy" in postern.run("proxyd", "--help").stdout


def test_a_port_in_use_is_named(net, postern):
    net.tcp("127.0.0.1", 3128)
    assert "127.0.0.1:3128" in postern.run("proxyd", status=2).stderr


def test_a_second_daemon_is_refused(proxy):
    error = proxy.run("proxyd", "--set", "listen.proxy=127.0.0.1:4000", status=2).stderr
    assert str(proxy.home) in error
    assert proxy.json("status")["running"]
    assert proxy.fetch("http://api.test/").status == 403


def test_a_store_from_a_newer_release_is_left_untouched(postern):
    postern.allow("api.test")
    store = postern.home / "postern.db"
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 9999")
    before = store.read_bytes()
    assert "newer" in postern.run("proxyd", status=2).stderr
    assert "newer" in postern.ctl("ls", status=2).stderr
    assert store.read_bytes() == before


def test_sighup_reloads_and_a_bad_file_changes_nothing(net, proxy):
    net.http("api.test")
    proxy.allow("api.test")
    client = proxy.dial()

    proxy.configure({"guard.exempt": None, "workers": "many"})
    proxy.send_signal(signal.SIGHUP)
    wait_until(lambda: "many" in proxy.log, "the complaint")
    assert client.get("http://api.test/").status == 200

    proxy.configure({"workers": 2})
    proxy.send_signal(signal.SIGHUP)
    wait_until(lambda: not proxy.json("settings", "get", "guard.exempt")["value"], "the reload")
    proxy.json("status")  # workers take a change in turn, and this waits for the last of them
    assert proxy.fetch("http://api.test/").status == 403


@pytest.mark.settings({"timeouts.drain": "10m"})
def test_sigterm_lets_a_request_finish(net, proxy):
    release = threading.Event()
    origin = net.http("api.test", lambda request, peer: release.wait(PATIENCE) and reply(b"late"))
    proxy.allow("api.test")
    idle, busy = proxy.dial(), proxy.dial()
    assert idle.get("http://other.test/").status == 403
    busy.send_request("GET", "http://api.test/")
    wait_until(lambda: origin.requests, "the request")

    proxy.send_signal(signal.SIGTERM)

    assert idle.read_until_cut() == b""
    wait_until(lambda: refuses_connections(proxy), "the listener to close")
    release.set()
    assert busy.read_response().body == b"late"
    assert busy.read_until_cut() == b""
    busy.close()
    proxy.wait_for_exit()
    assert not (proxy.home / "control.sock").exists()


@pytest.mark.settings({"timeouts.drain": "300ms"})
def test_draining_has_a_deadline(net, proxy):
    net.tcp("api.test", 7)
    proxy.allow("api.test")
    client = proxy.tunnel("api.test:7")
    proxy.send_signal(signal.SIGTERM)
    proxy.wait_for_exit()
    assert client.read_until_cut() == b""


def test_the_control_socket_survives_bad_requests(proxy):
    def call(operation, body):
        client = proxy.dial(proxy.home / "control.sock")
        return client.request("POST", f"/v1/operations/{operation}", {"Host": "postern"}, body)

    assert call("check", b"{").json["error"]["code"] == "invalid"
    assert call("absent", b"{}").status == 404
    answer = call("check", json.dumps({"target": "api.test"}).encode()).json
    assert answer == proxy.check("network", "api.test")
