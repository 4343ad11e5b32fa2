"""The package's life under systemd. Each test starts from where the one before it ended."""

import concurrent.futures
import contextlib
import ctypes
import http.client
import itertools
import os
import signal
import threading
from pathlib import Path

from usage import PROXY, ask, do_main_job, fetch, run, wait_until

HOME = Path("/var/lib/postern")
DEFAULTS = Path("/etc/default/postern")


def apt(*arguments):
    return run("apt-get", "--yes", "--no-install-recommends", *arguments)


def install():
    return apt("install", "--reinstall", "/srv/postern.deb")


def unit(name):
    return run("systemctl", "show", "--value", "-p", name, "postern").strip()


def daemon():
    """The process that answers, which must be the one that systemd watches."""
    pid = ask("status")["pid"]
    assert (unit("ActiveState"), unit("MainPID"), unit("NRestarts")) == ("active", str(pid), "0")
    return pid


def owners():
    return {path.owner() for path in [HOME, *HOME.rglob("*")]}


@contextlib.contextmanager
def steady_traffic(origin):
    """Every one of a stream of new connections must be served."""
    done = threading.Event()

    def send():
        for count in itertools.count():
            if done.wait(0.01):
                return count
            assert fetch(origin) == (200, b"hello")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        sent = pool.submit(send)
        try:
            yield
        finally:
            done.set()
        assert sent.result() > 0


def test_installing_starts_it_confined():
    run("mkdir", "-p", "/root/.local/state/postern", f"{HOME}.dpkg-new/left-by-a-crash")
    assert "--home /root/.local/state/postern" in install()
    assert not (HOME / "left-by-a-crash").exists()
    daemon()
    assert unit("UnitFileState") == "enabled" and owners() == {"postern"}
    confinement = ask("status")["confinement"]
    del confinement["empty_bounding_set"]  # it keeps CAP_NET_BIND_SERVICE, for the helper
    assert all(confinement.values()), confinement


def test_systemd_accepts_the_unit():
    assert run("systemd-analyze", "verify", "postern.service") == ""
    run("systemd-analyze", "security", "--threshold=25", "postern.service")


def test_the_package_brings_libcurl():
    assert ctypes.CDLL("libcurl.so.4").curl_easy_init


def test_it_does_its_main_job(origin):
    do_main_job(origin)
    run("systemctl", "restart", "postern")  # which seals the file
    run("policyctl", "audit", "verify")


def test_run_needs_a_home_of_ones_own():
    assert "leave out sudo" in run("policyctl", "run", "--", "true", status=2)


def test_sudo_finds_the_services_home_and_a_user_keeps_their_own():
    def home_of(user):
        return run("sudo", "-u", user, "policyctl", "status", "--json")

    run("useradd", "--create-home", "alice")
    assert f'"{HOME}"' in home_of("root") and f'"{HOME}"' in home_of("postern")
    assert '"/home/alice/.local/state/postern"' in home_of("alice")


def test_the_hardening_leaves_patterns_commands_and_low_ports_working(origin):
    run("policyctl", "deny", "network", r"re:bad[0-9]+\.test")
    run("policyctl", "allow", "network", "*.test")
    run("policyctl", "check", "network", "bad7.test", status=1)
    run("policyctl", "check", "network", "badly.test")
    run("policyctl", "settings", "set", "listen.proxy", f"{PROXY},127.0.0.1:81")
    assert fetch(origin, "127.0.0.1:81")[0] == 200
    secret = ask("secret", "set-custom", "--host", origin, "--allow-cleartext", "--env", "KEY",
                 "--command", "touch /run/postern/ran; echo a-long-enough-value")
    assert fetch(origin, fields={"Authorization": secret["placeholder"]})[0] == 200
    assert Path("/run/postern/ran").owner() == "postern"
    run("policyctl", "secret", "rm", "KEY")


def test_reload_reads_the_settings_and_reports_a_mistake():
    before, config = daemon(), HOME / "config.yaml"
    good = config.read_text() + "timeouts.idle: 7m\n"
    config.write_text(good + "nonsense: 1\n")
    run("systemctl", "reload", "postern", status=1)
    config.write_text(good)
    run("systemctl", "reload", "postern")
    wait_until(lambda: run("policyctl", "settings", "get", "timeouts.idle") == "7m\n")
    wait_until(lambda: unit("ActiveState") == "active")
    assert daemon() == before


def test_root_leaves_nothing_of_its_own_in_a_stopped_services_home(origin):
    run("systemctl", "stop", "postern")
    assert unit("Result") == "success"
    for command in ("allow network a.test", "settings set timeouts.idle 8m", "ca rotate",
                    "sandbox env default", "secret set github --token a-long-enough-value",
                    "audit key", "audit verify", "log", "check --batch -"):
        run("policyctl", *command.split(), stdin='{"target": "a.test"}\n')
    run("sh", "-c", "policyctl diagnose; proxyd --check; proxyd; policyctl run -- true", status=2)
    assert owners() == {"postern"}
    run("systemctl", "start", "postern")
    assert fetch(origin)[0] == 200


def test_an_upgrade_refuses_no_connection_and_keeps_an_open_one(origin):
    old = daemon()
    with contextlib.closing(http.client.HTTPConnection(PROXY, timeout=60)) as tunnel:
        tunnel.set_tunnel(origin)

        def greeting():
            tunnel.request("GET", "/")
            return tunnel.getresponse().read()

        greeting()
        tunnel.auto_open = False
        with steady_traffic(origin):
            install()
        assert daemon() != old and greeting() == b"hello"
    wait_until(lambda: not Path(f"/proc/{old}").exists())
    daemon()
    run("policyctl", "audit", "verify")


def test_a_successor_that_cannot_start_leaves_the_old_daemon_serving(origin):
    old = daemon()
    DEFAULTS.write_text('PROXYD_OPTIONS="--set nonsense=1"\n')
    with steady_traffic(origin):
        assert "the old one carries on" in install()
    assert daemon() == old


def test_new_options_are_applied_by_a_takeover_of_an_idle_daemon():
    old = daemon()
    DEFAULTS.write_text('PROXYD_OPTIONS="--no-commands --set timeouts.idle=9m"\n')
    run("systemctl", "reload", "postern")
    wait_until(lambda: not Path(f"/proc/{old}").exists())
    new = daemon()
    assert run("policyctl", "settings", "get", "timeouts.idle") == "9m\n"
    run("systemctl", "reload", "postern")
    wait_until(lambda: unit("ActiveState") == "active")
    assert daemon() == new


def test_a_successor_that_dies_is_restarted(origin):
    os.kill(daemon(), signal.SIGKILL)
    wait_until(lambda: (unit("NRestarts"), unit("ActiveState")) == ("1", "active"))
    assert fetch(origin)[0] == 200


def test_a_successor_is_given_time_to_seal_its_file_when_it_is_stopped():
    old = unit("MainPID")
    DEFAULTS.write_text('PROXYD_OPTIONS=""\n')
    run("systemctl", "reload", "postern")
    assert unit("MainPID") != old
    run("systemctl", "stop", "postern")
    assert unit("Result") == "success" and not list(HOME.glob("audit/*.tmp"))
    run("systemctl", "start", "postern")


def test_purging_keeps_the_home_and_says_so(origin):
    key = run("policyctl", "audit", "key")
    assert f"Kept {HOME}" in apt("purge", "postern")
    assert unit("ActiveState") == "inactive" and not DEFAULTS.exists()
    install()
    assert run("policyctl", "audit", "key") == key and fetch(origin)[0] == 200
    run("policyctl", "audit", "verify")
