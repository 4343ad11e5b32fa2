"""How much left: the records `network_egress_execution`, and results for every request."""

import signal

import pytest

from harness.origin import reply
from harness.waiting import wait_until

TRAFFIC = "network_egress_execution"


def traffic(proxy, count=1):
    """The payloads, once there are that many."""
    wait_until(lambda: len(proxy.records(TRAFFIC)) >= count, "the traffic's records")
    return [record[TRAFFIC] for record in proxy.records(TRAFFIC)]


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_tunnel_counts_every_byte(net, proxy, size):
    def answer(peer):
        peer.read(size)
        peer.send(bytes(2 * size))

    net.tcp("db.test", 5432, answer)
    proxy.allow("db.test")
    client = proxy.tunnel("db.test:5432")
    client.send(bytes(size))
    client.read(2 * size)
    client.close()
    [counts] = traffic(proxy)
    assert counts.items() >= {"bytes_sent": size, "bytes_received": 2 * size}.items()
    assert (counts["requests"], counts["end"]) == (0, "closed")
    [decision], [result] = proxy.records("network_egress"), proxy.records(TRAFFIC)
    for key in ("connection_id", "sandbox", "resource_id", "rule", "proxy_type", "destination"):
        assert result[key] == decision[key]


@pytest.mark.parametrize("protocol", ["tls", "http2"])
def test_requests_count_their_heads_and_bodies(net, proxy, protocol):
    net.https("api.test", lambda request, peer: reply(bytes(5000)))
    proxy.allow_inspected("api.test")
    proxy.deny("api.test", "--method", "DELETE")
    client = getattr(proxy, protocol)("api.test")
    assert client.request("POST", "/", {"x-note": "n" * 2000}, bytes(30_000)).status == 200
    assert client.request("DELETE", "/", {"x-note": "n" * 2000}).status == 403
    assert client.get().status == 200
    client.drop()
    [counts] = traffic(proxy)
    assert counts["requests"] == 2
    assert 32_000 < counts["bytes_sent"] < 32_300 and 10_000 < counts["bytes_received"] < 10_300


def test_one_connection_to_several_hosts_counts_each(net, proxy):
    net.http("a.test"), net.http("b.test"), net.tcp("c.test", 7)
    proxy.allow("*.test")
    client = proxy.dial()
    for host, size in [("a", 1000), ("a", 1000), ("b", 5000)]:
        client.request("POST", f"http://{host}.test/", body=bytes(size))
    client.connect("c.test:7")
    client.close()
    counts = traffic(proxy, 3)
    assert [record["resource_id"] for record in proxy.records(TRAFFIC)] == [
        "a.test:80", "b.test:80", "c.test:7"
    ]
    assert [each["bytes_sent"] // 1000 for each in counts] == [2, 5, 0]
    assert [each["end"] for each in counts[:2]] == ["switched", "switched"]


@pytest.mark.settings({"audit.progress_interval": "100ms"})
def test_an_open_connection_reports_only_what_is_new(net, proxy):
    net.tcp("db.test", 7)
    proxy.allow("db.test")
    client = proxy.tunnel("db.test:7")
    for size, total in [(3, 3), (50, 53)]:
        client.send(bytes(size))
        client.read(size)
        wait_until(lambda: sum(each["bytes_received"] for each in traffic(proxy)) == total, "bytes")
    proxy.deny("db.test")
    *interim, last = traffic(proxy)
    assert sum(each["bytes_sent"] for each in interim) == 53
    assert all(each["end"] == "open" and each["bytes_sent"] + each["bytes_received"]
               for each in interim)
    assert (last["end"], last["bytes_sent"]) == ("denied", 0)


def test_a_shorter_progress_interval_applies_to_bytes_that_are_waiting(net, proxy):
    net.tcp("db.test", 7)
    proxy.allow("db.test")
    client = proxy.tunnel("db.test:7")
    client.send(b"ping")
    client.read(4)
    proxy.ctl("settings", "set", "audit.progress_interval", "100ms")
    assert [(each["end"], each["bytes_sent"]) for each in traffic(proxy)] == [("open", 4)]
    proxy.ctl("settings", "set", "audit.progress_interval", "1h")
    client.send(b"again")
    client.read(5)
    client.close()
    assert traffic(proxy, 2)[1]["bytes_sent"] == 5
    proxy.ctl("settings", "set", "audit.progress_interval", "100ms")  # with nothing waiting
    client = proxy.tunnel("db.test:7")
    client.send(b"x")
    assert traffic(proxy, 3)[2]["end"] == "open"


def test_a_failed_dial_and_an_idle_tunnel_say_so(net, proxy):
    net.tcp("db.test", 7)
    proxy.allow("db.test")
    assert proxy.dial().connect("db.test:8").status == 502
    assert proxy.fetch("https://denied.test/").status == 403
    proxy.ctl("settings", "set", "timeouts.idle", "200ms")
    proxy.tunnel("db.test:7")
    failed, idle = traffic(proxy, 2)
    assert (failed["end"], failed["error"], idle["end"]) == ("failed", "connection_refused", "idle")


@pytest.mark.settings({"timeouts.drain": "50ms"})
def test_shutdown_records_what_was_open(net, proxy):
    net.tcp("db.test", 7)
    proxy.allow("db.test")
    client = proxy.tunnel("db.test:7")
    client.send(b"ping")
    client.read(4)
    proxy.send_signal(signal.SIGTERM)
    proxy.wait_for_exit()
    assert [(each["end"], each["bytes_sent"]) for each in traffic(proxy)] == [("shutdown", 4)]


def test_results_of_all_requests(net, proxy):
    net.http("api.test", lambda request, peer: reply(bytes(70), 201))
    proxy.allow("api.test")
    proxy.fetch("http://api.test/quiet")
    proxy.ctl("settings", "set", "audit.results", "all")
    proxy.fetch("http://denied.test/")
    proxy.fetch("http://api.test/loud", "PUT", body=bytes(9))
    result = proxy.wait_for_record("http_request_execution")["http_request_execution"]
    expected = {"path": "/loud", "status": 201, "bytes_sent": 9, "bytes_received": 70}
    assert result.items() >= expected.items() and "error" not in result
    assert len(proxy.records("http_request_execution")) == 1
