"""Fills a home with some of everything that Postern stores, by its own commands and traffic."""

import json
import subprocess

from . import stored_home
from .client import basic
from .dns import ask
from .network import Network
from .origin import reply
from .postern import Json, Postern
from .waiting import wait_until

# Nothing here may depend on the date: no retention, no limit on the organisation document's age,
# and a CA and a rule that expire centuries from now.
CONFIG = """\
# Every key, token and secret in this home is public, and for tests only.
listen:
  proxy: ["127.0.0.1:3128"]
  dns: 127.0.0.1:53
workers: 2
guard.exempt: [127.0.0.0/8]
org:
  key: org.key.pub
  max_age: none
limits: {pending_approvals: 3, log_rows: 50}
audit:
  results: all
  rotate_bytes: 10MiB
timeouts:
  drain: 3s
"""
CA_DAYS = 900 * 365
ORG_HOST = "127.2.0.1"
SOURCE = "127.0.0.2"

POLICY = {"name": "team", "rules": [
    {"id": "until", "name": "Expires", "decision": "allow", "resources": ["until.test"],
     "expires": "2900-01-01T00:00:00Z"},
    {"decision": "allow", "resources": ["**.corp.test"], "private": True, "sandbox": "web"},
    {"decision": "deny", "resources": ["10.9.0.0/16"], "except": ["git.corp.test"]},
]}

KIT = {"schemaVersion": "3", "kind": "mixin", "args": {"mirror": {"required": True}},
       "capabilities": [
    {"type": "com.docker.sandbox/network-policy@2", "config": {
        "install": {"allow": ["${{ kit.args.mirror }}"]},
        "runtime": {"deny": ["telemetry.test"], "allow": [
            "kit.test", "login.test", "oauth.test",
            {"hosts": ["docs.test"], "methods": ["GET"], "paths": ["/v1/**"]}]}}},
    {"type": "com.docker.sandbox/credential@1", "config": {
        "service": "tool", "phase": "runtime", "apiKey": {"name": "TOOL_KEY", "inject": [
            {"domain": "kit.test", "header": "X-Tool", "format": "key %s"}]}}},
    {"type": "com.docker.sandbox/credential@1", "optional": True, "config": {
        "service": "acme", "phase": "runtime", "oauth": {
            "tokenEndpoint": {"host": "login.test", "path": "/token"},
            "resourceHosts": ["oauth.test"],
            "sentinels": {"accessToken": "access-sentinel", "refreshToken": "refresh-sentinel"}}}},
]}

ORG = {"org": "acme", "serial": 42, "settings": {"timeouts.idle": "20m"}, "policies": [
    {"name": "baseline", "rules": [
        {"decision": "allow", "resources": ["*.test:443"]},
        {"decision": "deny", "resources": ["banned.test"]}]},
    {"name": "research", "profiles": ["research"], "approval": True, "rules": [
        {"decision": "allow", "resources": ["*.models.test"]}]},
]}

# What the guest sends to each host in a field, and what the origin must find there.
INJECTIONS = [
    {"host": host, "field": field, "sent": sent, "received": received}
    for host, field, sent, received in [
        ("custom.test", "X-Key", "sk-placeholder", "test-only-custom"),
        ("command.test", "X-Key", "none", "Token test-only-command"),
        ("bound.test", "Authorization", "none", "Bearer test-only-service"),
        ("registry.test", "Authorization", basic("a", "b"), basic("robot", "test-only-registry")),
        ("kit.test", "X-Tool", "none", "key test-only-kit"),
        ("oauth.test", "Authorization", "Bearer access-sentinel", "Bearer test-only-access"),
    ]
]


def _import_ca(postern: Postern) -> None:
    """A CA that Postern makes would expire in ten years."""
    pair = postern.folder / "lasting.pem"
    subprocess.run(
        ["openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "ec", "-noenc",
         "-pkeyopt", "ec_paramgen_curve:P-256", "-days", str(CA_DAYS),
         "-subj", "/CN=Postern TEST ONLY, its key is public",
         "-addext", "basicConstraints=critical,CA:TRUE,pathlen:0",
         "-addext", "keyUsage=critical,keyCertSign", "-addext", "subjectKeyIdentifier=hash",
         "-keyout", pair, "-out", pair], check=True, capture_output=True)
    postern.ctl("ca", "import", str(pair))


def _add_sandboxes(postern: Postern) -> Json:
    postern.ctl("sandbox", "add", "build", "--listen", "127.0.0.1:3129", "--phase", "install")
    postern.ctl("sandbox", "set", "build", "--mode", "audit")
    added = postern.json("sandbox", "add", "web", "--token", "--source", SOURCE,
                         "--source", "2001:db8::/64", "--profile", "research",
                         "--label", "owner=tests", "--deny-network", "never.test")
    return {"name": "web", "source": SOURCE, "token": added["token"]}


def _add_rules(postern: Postern) -> None:
    postern.allow("*.test:443", "--sandbox", "build")
    postern.allow("tunnel.test,custom.test,command.test,bound.test,registry.test")
    postern.allow("api[12].range.test:8000-8999,192.0.2.0/24:5432,[2001:db8::1]")
    postern.allow("api.test", "--method", "GET,POST", "--path", "/v1/**", "--query", "page=*")
    postern.deny("api.test", "--method", "POST", "--path", "re:/v1/admin.*", "--sandbox", "web")
    postern.deny(r"re:ads[0-9]+\.test", "--protocol", "tcp")
    postern.ctl("apply", "-", stdin=json.dumps(POLICY))


def _add_secrets_and_kits(postern: Postern) -> None:
    postern.set_secret("custom.test", "--env", "CUSTOM_KEY", "--placeholder", "sk-placeholder",
                       "--header", "X-Key", "--path", "/**", value="test-only-custom")
    postern.ctl("secret", "set-custom", "--host", "command.test", "--sandbox", "web",
                "--command", "echo test-only-command", "--refresh", "10m", "--header", "X-Key",
                "--format", "Token %s", "--no-scrub", "--allow-cleartext")
    postern.ctl("secret", "set", "groq", stdin="test-only-service")
    postern.ctl("secret", "bind", "groq", "bound.test")
    postern.ctl("secret", "set", "xai", "--ref", "op://vault/item/field", "--mode", "strict")
    postern.ctl("secret", "set", "tool", stdin="test-only-kit")
    postern.ctl("secret", "set", "--registry", "registry.test", "--username", "robot",
                "--password-stdin", "--all-sandboxes",
                "--registry-auth-endpoint", "https://login.registry.test/token",
                stdin="test-only-registry")
    bindings = postern.folder / "credentials.yaml"
    bindings.write_text("bindings: {acme: {oauth: {domains: [oauth.test]}}}")
    postern.ctl("secret", "import", "--bindings", str(bindings))
    for sandbox in ("web", "build"):
        postern.ctl("kit", "add", sandbox, "-", "--name", "tool", "--approve",
                    "--kit-arg", "mirror=packages.mirror.test", stdin=json.dumps(KIT))


def _make_traffic(postern: Postern, net: Network, guest: Json) -> None:
    tokens = b'{"access_token":"test-only-access","refresh_token":"test-only-refresh"}'
    net.https("login.test", lambda request, peer: reply(tokens))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    login = b"grant_type=authorization_code&code=1"
    assert stored_home.send(postern, guest, "login.test", form, "/token", login).status == 200
    for each in INJECTIONS:
        net.https(each["host"])
        fields = {each["field"]: each["sent"]}
        assert stored_home.send(postern, guest, each["host"], fields).status == 200
    # More than limits.pending_approvals, so that one is dropped.
    for host in ("never.test", "dropped.test", "answered.test", "api.test", "waiting.test"):
        net.address_of(host)
        assert stored_home.send(postern, guest, host, {}).status == 403
    net.tcp("seen.only.test", 22)
    assert postern.dial(("127.0.0.1", 3129)).connect("seen.only.test:22").status == 200
    ask("ads1.test", source=SOURCE)


def _answer_approval(postern: Postern, host: str) -> None:
    approvals = postern.json("approval", "ls")["approvals"]
    [chosen] = [each for each in approvals if host in json.dumps(each)]
    postern.ctl("approval", "respond", chosen["id"], "--option", "allow")


def _join_organisation(postern: Postern, net: Network, guest: Json) -> None:
    key, document = postern.folder / "org.key", postern.folder / "acme.json"
    document.write_text(json.dumps(ORG))
    envelope = postern.ctl("org", "sign", str(document), "--key", str(key)).stdout
    net.https(ORG_HOST, lambda request, peer: reply(envelope.encode(), fields={"ETag": '"42"'}))
    postern.ctl("settings", "set", "org.source", f"https://{ORG_HOST}/acme.json")
    postern.ctl("refresh")
    for host in ("banned.test", "big.models.test"):
        assert stored_home.send(postern, guest, host, {}).status == 403


def _fork_and_join_the_chain(postern: Postern, net: Network) -> None:
    postern.take_over(*stored_home.flags(net))
    wait_until(lambda: not postern.json("status")["predecessors"], "the old daemon to end")


def fill(postern: Postern, net: Network) -> Json:
    """Returns the guest that `stored_home.send` takes."""
    postern.ctl("org", "keygen", str(postern.folder / "org.key"))
    (postern.folder / "org.key.pub").rename(postern.home / "org.key.pub")
    (postern.home / "config.yaml").write_text(CONFIG)
    postern.ctl("init", "balanced")
    stored_home.start(postern, net)
    postern.stop()
    postern.ctl("audit", "prune", "--max-bytes", "1", "--force")

    _import_ca(postern)
    guest = _add_sandboxes(postern)
    _add_rules(postern)
    _add_secrets_and_kits(postern)
    stored_home.start(postern, net)
    _fork_and_join_the_chain(postern, net)
    _make_traffic(postern, net, guest)
    _answer_approval(postern, "answered.test")
    _join_organisation(postern, net, guest)
    postern.stop()
    postern.deny("late.test")  # a change with no daemon leaves an open audit file
    return guest
