"""What `cmake --install` left on PATH, with the checkout gone."""

import subprocess

from usage import ask, do_main_job, run, wait_until


def test_it_does_its_main_job(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with subprocess.Popen(["proxyd"]) as daemon:
        try:
            wait_until(lambda: ask("status").get("pid") == daemon.pid)
            do_main_job(origin)
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    run("policyctl", "audit", "verify")
