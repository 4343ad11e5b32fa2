"""What a user does with an installed Postern."""

import contextlib
import http.client
import json
import subprocess
import time

PROXY = "127.0.0.1:3128"


def run(*command, status=0, stdin=""):
    """Returns all that it printed."""
    result = subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        timeout=120,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def ask(*arguments):
    return json.loads(run("policyctl", *arguments, "--json"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def fetch(address, proxy=PROXY, fields={}):
    with contextlib.closing(http.client.HTTPConnection(proxy, timeout=60)) as connection:
        connection.request("GET", f"http://{address}/", headers=fields)
        response = connection.getresponse()
        return response.status, response.read()


def do_main_job(origin):
    """With a daemon running on the default home."""
    run("policyctl", "init", "deny-all")
    run("policyctl", "settings", "set", "guard.exempt", "127.0.0.0/8")
    assert fetch(origin)[0] == 403
    run("policyctl", "allow", "network", origin)
    assert fetch(origin) == (200, b"hello")
    for decision in ("allow", "deny"):
        assert origin in run("policyctl", "audit", "query", "--decision", decision)
