"""Organisations' documents, and what a node makes of them."""

from typing import Any

from .client import Client
from .postern import Json, Postern


def allow(*resources: str) -> Json:
    return {"decision": "allow", "resources": list(resources)}


def deny(*resources: str) -> Json:
    return {"decision": "deny", "resources": list(resources)}


def document(serial: int, *rules: Json, **more: Any) -> Json:
    policies = [{"name": "baseline", "rules": list(rules)}]
    return {"org": "acme", "serial": serial, "policies": policies, **more}


def syncs(postern: Postern, outcome: str) -> list[Json]:
    found = (record["policy_sync"] for record in postern.records("policy_sync"))
    return [sync for sync in found if sync["outcome"] == outcome]


def echoes(tunnel: Client) -> bool:
    tunnel.send(b"ping")
    return tunnel.read(4) == b"ping"
