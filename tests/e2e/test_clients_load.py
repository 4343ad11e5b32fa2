"""h2load, with 100 streams at once on each of several connections."""

import threading
from collections import Counter

import pytest

from harness.guest import Guest
from harness.postern import SECRET
from harness.servers import nginx

REQUESTS = 2400


def pour(source, sink):
    try:
        while data := source.read_some():
            sink.send(data)
    except OSError:
        pass
    sink.interrupt()


@pytest.fixture
def h2load(net, proxy):
    """h2load knows no proxies, so it dials a port that adds the CONNECT and then only copies."""
    guest = Guest(proxy, inspected=True)

    def bridge(client):
        tunnel = proxy.tunnel("api.test:443")
        threading.Thread(target=pour, args=(tunnel, client), daemon=True).start()
        pour(client, tunnel)

    def run(*paths):
        urls = " ".join(f"https://api.test{path}" for path in paths)
        output = guest.run(
            f'h2load -n {REQUESTS} -c 4 -m 100 --connect-to 127.0.0.1:8443'
            f' -H "x-api-key: $API_KEY" {urls}'
        )
        assert "Application protocol: h2" in output
        assert len(proxy.records("network_egress")) == 4
        guest.assert_path_taken()
        return output

    net.tcp("127.0.0.1", 8443, bridge)
    return run


@pytest.fixture(params=["HTTP/1.1", "HTTP/2.0"])
def protocol(request):
    return request.param


def test_every_stream_gets_its_credential(net, proxy, h2load, tmp_path, protocol):
    with nginx(net, tmp_path, protocol) as seen:
        output = h2load("/v1")
        assert f"{REQUESTS} succeeded, 0 failed, 0 errored, 0 timeout" in output
        assert Counter(seen.wait_for(REQUESTS)) == {f"{protocol} /v1 {SECRET}": REQUESTS}
    injected = [record["credential"]["injected"] for record in proxy.records("http_request")]
    assert Counter(injected) == {True: REQUESTS}


def test_denied_streams_leave_their_neighbours_running(net, proxy, h2load, tmp_path, protocol):
    proxy.deny("api.test", "--method", "ANY", "--path", "/admin")
    half = REQUESTS // 2
    with nginx(net, tmp_path, protocol) as seen:
        assert f"{half} 2xx, 0 3xx, {half} 4xx, 0 5xx" in h2load("/v1", "/admin")
        assert Counter(seen.wait_for(half)) == {f"{protocol} /v1 {SECRET}": half}
    proxy.stop()  # which records the last fold
    denials = proxy.records("http_request", decision="AUDIT_DECISION_DENY")
    assert sum(record.get("count", 1) for record in denials) == half
