"""A request that fails, at the start or midway, gets one record that says how far it came."""

import threading

import pytest

from harness.exchange import HOST, guest_of
from harness.http2 import Code
from harness.waiting import PATIENCE, wait_until
from harness.wire import head

FAILURE = "http_request_execution"

both_guests = pytest.mark.parametrize("guest", ["h1", "h2"])


@pytest.fixture(autouse=True)
def allowed(postern):
    postern.allow_inspected(HOST)


def the_failure(proxy):
    """The payload of the only such record that the daemon's whole run wrote."""
    proxy.wait_for_record(FAILURE)
    proxy.stop()
    [record] = proxy.records(FAILURE)
    assert record["category"] == "AUDIT_CATEGORY_EXECUTION"
    assert record["resource_id"] == f"{HOST}:443"
    assert record["connection_id"] == proxy.records("network_egress")[0]["connection_id"]
    payload = record[FAILURE]
    assert payload["error"] and payload["cause"] and payload["duration_ms"] >= 0
    assert "private" not in str(record)
    return payload


def begin_upload(proxy, guest, path):
    """Sends a whole request with three bytes of body. Returns what reads the response."""
    client = guest_of(proxy, guest)
    if guest == "h1":
        client.send_request("PUT", path, body=b"abc")
        return client
    stream = client.start("PUT", path, end=False)
    stream.send(b"abc", end=True)
    return stream


@both_guests
@pytest.mark.parametrize("fault", ["no-name", "closed-port", "certificate", "garbage", "silence"])
def test_a_failure_before_the_response(net, proxy, guest, fault):
    if fault == "silence":  # the others must not race the timer
        proxy.ctl("settings", "set", "timeouts.first_byte", "200ms")
    {
        "no-name": lambda: None,
        "closed-port": lambda: net.address_of(HOST),
        "certificate": lambda: net.https(HOST, tls=net.ca.server_context(["other.test"])),
        "garbage": lambda: net.https(HOST, lambda *_: b"SSH-2.0-server\r\n\r\n"),
        "silence": lambda: net.https(HOST, lambda *_: None),
    }[fault]()
    response = guest_of(proxy, guest).get("/?private")
    payload = the_failure(proxy)
    assert payload["status"] == response.status == (504 if fault == "silence" else 502)
    assert f"error={payload['error']}" in response.get("Proxy-Status")


@both_guests
def test_an_origin_that_dies_midway(net, proxy, guest):
    seen = threading.Event()

    def die(request, peer):
        peer.send(head("HTTP/1.1 200 OK", {"Content-Length": "100"}) + b"start")
        seen.wait(PATIENCE)
        peer.drop()

    net.https(HOST, die)
    reader = begin_upload(proxy, guest, "/?private")
    assert reader.read_head().status == 200 and reader.read(5) == b"start"
    seen.set()
    payload = the_failure(proxy)
    assert (payload["status"], payload["bytes_sent"], payload["bytes_received"]) == (200, 3, 5)


@both_guests
@pytest.mark.parametrize("side", ["guest", "origin"])
def test_a_reset_midway(net, proxy, guest, side):
    origin = net.http2(HOST)
    reader, far = begin_upload(proxy, guest, "/manual"), origin.stream("/manual")
    far.read_message()
    far.respond(b"start", fields={"content-length": "100"}, end=False)
    assert reader.read_head().status == 200 and reader.read(5) == b"start"
    if side == "origin":
        far.reset(Code.INTERNAL_ERROR)
    elif guest == "h2":
        reader.reset(Code.CANCEL)
    else:
        reader.reset()
    payload = the_failure(proxy)
    assert (payload["status"], payload["bytes_sent"], payload["bytes_received"]) == (200, 3, 5)


@both_guests
def test_an_origins_error_status_and_a_denial_are_no_failures(net, proxy, guest):
    net.http2(HOST, lambda stream: stream.respond(status=502))
    proxy.deny(HOST, "--method", "DELETE")
    client = guest_of(proxy, guest)
    assert (client.get().status, client.request("DELETE", "/").status) == (502, 403)
    wait_until(lambda: len(proxy.records("http_request")) == 2, "the decisions")
    proxy.stop()
    assert proxy.records(FAILURE) == []
