"""Guest DNS. Whatever reaches `net.dns` has left the sandbox."""

import ipaddress
import socket
import struct
import subprocess

import pytest

from harness.dns import (
    A, AAAA, CNAME, DNS_LISTENER, FORMERR, MX, NOERROR, NXDOMAIN, REFUSED, SERVFAIL, SRV, TXT,
    Reply, ask, framed, make_query, open_udp, read_frame, wire_name,
)
from harness.limits import counter
from harness.waiting import PATIENCE, wait_until

HTTPS, SVCB, ANY, NULL = 65, 64, 255, 10

pytestmark = pytest.mark.settings({"listen.dns": ["127.0.0.1:53", "[::1]:53"]})


def open_tcp():
    return socket.create_connection(DNS_LISTENER, PATIENCE)


def dig(*arguments):
    output = subprocess.check_output(["dig", "-r", "@127.0.0.1", *arguments], text=True)
    assert "warning" not in output.lower() and "malformed" not in output.lower()
    return output


def test_addresses_are_answered_from_the_proxys_own_cache_and_recorded(net, proxy):
    net.dns.add("api.test", "127.0.0.7", "127.0.0.8")
    proxy.allow("api.test:8443,gone.test")
    assert ask("API.test").addresses == ask("api.test").addresses == ["127.0.0.7", "127.0.0.8"]
    other_family = ask("api.test", AAAA)
    assert (other_family.code, other_family.data) == (NOERROR, [])
    assert net.dns.count("api.test") == 1
    assert ask("api.test", server=("::1", 53)).addresses == ["127.0.0.7", "127.0.0.8"]
    assert ask("gone.test").code == NXDOMAIN
    record = proxy.records("dns_query")[0]
    assert record["dns_query"] == {"name": "api.test", "type": "A"}
    assert (record["decision"], record["sandbox"]) == ("AUDIT_DECISION_ALLOW", "default")


def test_a_denied_name_never_goes_upstream(net, proxy):
    proxy.allow("**.ok.test")
    proxy.deny("bad.ok.test")
    names = ["no.test", "NO.Test", "bAd.ok.test", "_a._tcp.no.test", "_a._tcp.bad.ok.test",
             "a b.ok.test", "*.ok.test", "1.0.0.127.in-addr.arpa", "127.0.0.1"]
    for name in names:
        for kind in (SRV, TXT) if name.startswith("_") else (A, AAAA, CNAME, MX, SRV, TXT, ANY):
            assert ask(name, kind).code == NXDOMAIN, (name, kind)
    with open_udp() as guest:  # one label, with dots in it
        guest.send(make_query("x-ok-test").replace(b"x-ok-test", b"x.ok.test"))
        assert Reply(guest.recv(512)).code == NXDOMAIN
    assert net.dns.queries == []
    assert proxy.wait_for_record("dns_query", resource_id="bad.ok.test")["deny_kind"] == "explicit"
    row = next(line for line in proxy.ctl("log").stdout.splitlines() if "no.test" in line)
    assert "network" in row and "no matching allow rule" in row


def test_only_the_name_and_the_type_go_upstream(net, proxy):
    proxy.allow("ok.test")
    ask("oK.TeSt", TXT, options=struct.pack("!HH", 65001, 6) + b"secret")
    assert [packet[2:] for packet in net.dns.packets] == [make_query("ok.test", TXT)[2:]]
    for kind in (HTTPS, SVCB, ANY, NULL, 4242):
        reply = ask("ok.test", kind)
        assert (reply.code, reply.data) == (NOERROR, [])
    for name, kind in [("_" + "s" * 16 + "._tcp.ok.test", SRV), ("_s._data.ok.test", SRV),
                       ("_s._tcp.ok.test", A), ("_t._s._tcp.ok.test", TXT)]:
        assert ask(name, kind).code == NXDOMAIN
    assert len(net.dns.packets) == 1


def test_nothing_leaves_without_its_record(net, proxy):
    proxy.allow("ok.test")
    with proxy.file_size_limit(1):
        assert ask("ok.test").code == SERVFAIL
    assert net.dns.queries == []


def test_mongodb_srv_works_and_each_target_is_judged_alone(net, proxy):
    targets = [f"shard-{i:02}.{'x' * 40}.db.test" for i in range(30)] + ["elsewhere.test"]
    for target in targets:
        net.dns.add(target, "127.0.0.7")
        net.dns.add_record("_mongodb._tcp.c.db.test", SRV, b"\0\0\0\0\x69\x89" + wire_name(target))
    net.dns.add_record("c.db.test", TXT, b"\x0dreplicaSet=rs")
    proxy.allow("**.db.test:27017")
    assert ask("_mongodb._tcp.c.db.test", SRV, options=b"").truncated
    listed = dig("+short", "SRV", "_mongodb._tcp.c.db.test").splitlines()
    assert listed == [f"0 0 27017 {target}." for target in targets]
    assert dig("+short", "TXT", "c.db.test") == '"replicaSet=rs"\n'
    assert ask("c.db.test").code == ask("c.db.test", MX).code == NOERROR
    assert ask(targets[0]).addresses == ["127.0.0.7"]
    assert ask("elsewhere.test").code == NXDOMAIN


def test_dig_accepts_the_answers(net, proxy):
    net.dns.add("ok.test", "127.0.0.7")
    net.dns.add_record("ok.test", MX, b"\0\x0a\x04mail\xc0\x0c")
    net.dns.add_record("www.ok.test", CNAME, wire_name("ok.test"))
    proxy.allow("ok.test,www.ok.test")
    for flag in ("+notcp", "+tcp", "+noedns"):
        assert dig("+short", flag, "ok.test") == "127.0.0.7\n"
    assert dig("+short", "MX", "ok.test") == "10 mail.ok.test.\n"
    assert dig("+short", "CNAME", "www.ok.test") == "ok.test.\n"
    denied = dig("no.test")
    assert "NXDOMAIN" in denied and "EDE: 15 (Blocked): (no matching allow rule" in denied
    assert "BADVERS" in dig("+edns=1", "+noednsnegotiation", "ok.test")


@pytest.mark.parametrize("options", ["", "options edns0", "options use-vc"])
def test_glibc_accepts_the_answers(net, proxy, tmp_path, options):
    net.dns.add("ok.test", "127.0.0.7")
    proxy.allow("ok.test")
    (tmp_path / "resolv.conf").write_text(f"nameserver 127.0.0.1\nsearch .\n{options}\n")
    script = 'mount --bind "$0" /etc/resolv.conf && exec getent -s dns ahosts "$1"'

    def getent(name):
        command = ["unshare", "--mount", "sh", "-c", script, tmp_path / "resolv.conf", name]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    assert getent("ok.test").stdout.split()[0] == "127.0.0.7"
    assert getent("no.test").returncode == 2


def test_addresses_that_would_be_dropped_are_left_out(net, proxy):
    net.dns.add("mixed.test", "127.0.0.7", "127.0.0.8", "::1")
    net.dns.add("inside.test", "::1")
    proxy.allow("*.test")
    proxy.deny("127.0.0.8")
    assert ask("mixed.test").addresses == ["127.0.0.7"]
    assert ask("mixed.test", AAAA).data == ask("inside.test", AAAA).data == []
    record = proxy.wait_for_record("dns_query", deny_kind="guard")
    assert (record["resource_id"], record["destination"]) == ("inside.test", {"address": "::1"})


@pytest.mark.settings({"listen.dns": ["0.0.0.0:5353"], "listen.anonymous": True})
def test_the_docker_names_and_the_address_that_replies_leave_from(net, proxy):
    server = ("127.0.0.9", 5353)
    assert ask("gateway.docker.internal", server=server).addresses == ["127.0.0.9"]
    assert ask("host.docker.internal", server=server).code == NXDOMAIN
    proxy.allow("localhost:8080")
    (address,) = ask("host.docker.internal", server=server).addresses
    assert not ipaddress.ip_address(address).is_loopback
    assert ask("localhost", TXT, server=server).data == []
    assert net.dns.queries == []


@pytest.mark.settings({"upstream.proxy": "socks5h://127.0.0.2:1080"})
def test_a_name_left_to_the_parent_gets_a_stand_in(net, proxy):
    proxy.allow("*.test")
    first, second = ask("a.test").addresses, ask("b.test").addresses
    assert first == ask("a.test").addresses != second
    assert ipaddress.ip_address(first[0]) in ipaddress.ip_network("198.18.0.0/15")
    assert ask("a.test", AAAA).data == ask("a.test", TXT).data == []
    assert net.dns.queries == []


@pytest.mark.settings({"listen.anonymous": False})
def test_sandboxes_get_their_own_rules_and_strangers_are_refused(net, proxy):
    net.dns.add("ok.test", "127.0.0.7")
    proxy.ctl("sandbox", "add", "one", "--source", "127.0.1.1/32")
    proxy.ctl("sandbox", "add", "two", "--source", "127.0.1.2/32")
    proxy.allow("ok.test", "--sandbox", "one")
    assert ask("ok.test", source="127.0.1.2").code == NXDOMAIN
    assert ask("ok.test", source="127.0.1.3").code == REFUSED
    with open_tcp() as guest:
        guest.sendall(framed(make_query("ok.test")))
        assert Reply(read_frame(guest)).code == REFUSED
        assert read_frame(guest) == b""
    assert net.dns.queries == []
    assert ask("ok.test", source="127.0.1.1").addresses == ["127.0.0.7"]


def test_malformed_packets_get_formerr_or_silence_and_are_counted(net, proxy):
    proxy.allow("**")
    good = make_query("gateway.docker.internal", ident=99)
    ignored = [b"", good[:11], good[:2] + b"\x81" + good[3:]]
    refused = [good[:12], good[:-1], good + b"x", good[:12] + b"\xc0\x0c\0\1\0\1"]
    with open_udp() as guest:
        for packet in ignored + refused + [good]:
            guest.send(packet)
        codes = [Reply(guest.recv(512)).code for _ in range(len(refused) + 1)]
    assert codes == [FORMERR] * len(refused) + [NOERROR]
    with open_tcp() as guest:
        guest.sendall(framed(good[:-1]) + framed(b""))
        assert Reply(read_frame(guest)).code == FORMERR
        assert read_frame(guest) == b""
    assert counter(proxy, "dns_malformed") == len(ignored + refused) + 2
    assert net.dns.queries == []


def test_tcp_takes_queries_in_any_pieces(net, proxy):
    net.dns.add("ok.test", "127.0.0.7")
    proxy.allow("ok.test")
    names = ["ok.test", "no.test"] * 20
    queries = b"".join(framed(make_query(name, ident=i)) for i, name in enumerate(names))
    with open_tcp() as guest:
        guest.sendall(queries[:28])
        assert Reply(read_frame(guest)).addresses == ["127.0.0.7"]
        guest.sendall(queries[28:])
        guest.shutdown(socket.SHUT_WR)
        assert [Reply(read_frame(guest)).ident for _ in range(39)] == list(range(1, 40))
        assert read_frame(guest) == b""


@pytest.mark.settings({"timeouts.resolve": "60s"})
def test_one_sandbox_cannot_take_all_the_room(net, proxy):
    net.dns.silent.add("slow.test")
    net.dns.add("ok.test", "127.0.0.7")
    proxy.ctl("sandbox", "add", "one", "--source", "127.0.1.1/32")
    proxy.allow("*.test")
    with open_udp(source="127.0.1.1") as guest:
        for _ in range(8):
            for _ in range(32):
                guest.send(make_query("slow.test"))
            assert ask("no.example").code == NXDOMAIN  # so the socket's queue never overflows
        guest.send(make_query("slow.test"))
        assert Reply(guest.recv(512)).code == SERVFAIL
    assert counter(proxy, "limit_dns_queries") == 1
    assert ask("ok.test").addresses == ["127.0.0.7"]


@pytest.mark.parametrize("change", [
    ("deny", "network", "slow.test"),
    ("sandbox", "rm", "one"),
    ("settings", "set", "listen.dns", "off"),
    ("settings", "set", "timeouts.idle", "77s"),
], ids=["denied", "sandbox-gone", "listener-gone", "resolver-restarted"])
def test_a_change_meets_pending_queries(net, proxy, change):
    net.dns.add_record("slow.test", TXT, b"\2hi")
    net.dns.answering.clear()
    proxy.ctl("sandbox", "add", "one", "--source", "127.0.0.1/32")
    proxy.allow("slow.test")
    with open_udp() as udp, open_tcp() as tcp:
        udp.send(make_query("slow.test", TXT))
        tcp.sendall(framed(make_query("slow.test", TXT)))
        wait_until(lambda: len(proxy.records("dns_query")) == 2, "both queries")
        proxy.ctl(*change)
        net.dns.answering.set()
        if change[0] == "deny":
            assert Reply(udp.recv(512)).code == Reply(read_frame(tcp)).code == NXDOMAIN
        elif change[0] == "sandbox":
            with pytest.raises(ConnectionResetError):
                read_frame(tcp)
        else:
            assert Reply(read_frame(tcp)).data == [b"\2hi"]
        if "timeouts.idle" in change:
            assert Reply(udp.recv(512)).data == [b"\2hi"]
