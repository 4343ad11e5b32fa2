"""The keys of a kit that only describe it, or are the sandbox daemon's, are known ones."""

import json

DESCRIPTIVE = {"displayName": "Tool", "description": "A tool", "version": "1.0.0",
               "licenses": ["MIT"]}


def inspect(postern, kit):
    return postern.json("kit", "inspect", "-", stdin=json.dumps(kit))


def test_every_key_of_version_3_is_accepted(postern):
    network = {"type": "com.docker.sandbox/network-policy@1", "name": "net", "description": "d",
               "source": "tool", "declarationBlocks": [],
               "config": {"runtime": {"allow": ["a.test"]}}}
    credential = {"type": "com.docker.sandbox/credential@1", "optional": True, "config": {
        "service": "acme", "phase": ["runtime"],
        "apiKey": {"name": "KEY", "proxyManaged": False,
                   "inject": [{"domain": "a.test", "username": "robot"}]},
        "oauth": {"tokenEndpoint": {"host": "a.test", "path": "/token"},
                  "resourceHosts": ["a.test"], "passthrough": False,
                  "sentinels": {"accessToken": "access", "refreshToken": "refresh"},
                  "responseFields": {"accessToken": "token"},
                  "credentialFile": {"path": "~/.acme", "template": "{}"}}}}
    group = {"name": "g", "description": "d", "optional": True, "capabilities": [credential]}
    answer = inspect(postern, DESCRIPTIVE | {
        "schemaVersion": "3", "kind": "workload", "author": "Acme", "sourceUrl": "https://a.test",
        "iconUrl": "https://a.test/icon", "provides": ["tool"], "requires": ["shell"],
        "integrates": ["git"], "conflicts": ["other"], "build": {}, "dockerfile": "FROM scratch",
        "args": {"v": {"default": "1", "pattern": "[0-9]", "env": "V", "buildArg": "V",
                       "description": "d"}},
        "capabilities": [network, {"group": group}]})
    assert [rule["resources"] for rule in answer["rules"]] == [["a.test"]]
    assert [each["service"] for each in answer["credentials"]] == ["acme"]
    assert answer["warnings"] == []


def test_every_key_of_the_older_versions_is_accepted(postern):
    others = """locked security sandbox agent requires agentInstructions agentContext memory
        settings ports publishedPorts environment setup commands volumes tmpfs secrets""".split()
    answer = inspect(postern, DESCRIPTIVE | dict.fromkeys(others, {}) | {
        "schemaVersion": "2", "kind": "agent", "name": "tool", "sourceURL": "https://a.test",
        "extends": "base", "mixins": ["more"],
        "permissions": {"network": {"allow": ["a.test"], "deny": ["b.test"]}},
        "caps": {"network": {"allow": ["c.test"], "deny": ["d.test"]}},
        "network": {"allowedDomains": ["e.test"], "deniedDomains": ["f.test"]}})
    decided = {host[0]: rule["decision"] for rule in answer["rules"] for host in rule["resources"]}
    assert decided == dict.fromkeys("ace", "allow") | dict.fromkeys("bdf", "deny")
    extends, mixins = answer["warnings"]
    assert "extends" in extends and "mixins" in mixins
