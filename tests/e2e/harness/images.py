"""A container image to copy, and the tokens with which a registry admits the copier."""

import base64
import gzip
import hashlib
import io
import json
import ssl
import tarfile
import time
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from .payload import MIB, blocks
from .pki import Authority

MEDIA = "application/vnd.oci.image."


def _digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def _add_blob(layout: Path, kind: str, content: bytes) -> dict[str, Any]:
    """Returns its descriptor."""
    digest = _digest(content)
    (layout / "blobs" / digest.replace(":", "/")).write_bytes(content)
    return {"mediaType": MEDIA + kind, "digest": digest, "size": len(content)}


def _layer() -> bytes:
    archive, entry = io.BytesIO(), tarfile.TarInfo("noise")
    entry.size = 2 * MIB
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(entry, io.BytesIO(b"".join(blocks(entry.size))))
    return archive.getvalue()


def write_image(layout: Path) -> None:
    """An OCI layout with one image of one layer."""
    (layout / "blobs/sha256").mkdir(parents=True)
    layer = _layer()
    config = {"architecture": "amd64", "os": "linux",
              "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]}}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MEDIA + "manifest.v1+json",
        "config": _add_blob(layout, "config.v1+json", json.dumps(config).encode()),
        "layers": [_add_blob(layout, "layer.v1.tar+gzip", gzip.compress(layer, 1))],
    }
    image = _add_blob(layout, "manifest.v1+json", json.dumps(manifest).encode())
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [image]}))
    (layout / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))


def blobs_of(layout: Path) -> dict[str, bytes]:
    return {blob.name: blob.read_bytes() for blob in (layout / "blobs/sha256").iterdir()}


def _url_safe(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def registry_token(signer: Authority, service: str, repository: str) -> str:
    """A JWT that lets its bearer pull and push, if the registry trusts `signer`."""
    certificate = ssl.PEM_cert_to_DER_cert(signer.certificate_file.read_text())
    header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate).decode()]}
    claims = {
        "iss": signer.name, "sub": "agent", "aud": service, "exp": int(time.time()) + 3600,
        "access": [{"type": "repository", "name": repository, "actions": ["pull", "push"]}],
    }
    signed = b".".join(_url_safe(json.dumps(part).encode()) for part in (header, claims))
    key = serialization.load_pem_private_key(signer.pair_file.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    numbers = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
    signature = b"".join(number.to_bytes(32, "big") for number in numbers)
    return (signed + b"." + _url_safe(signature)).decode()
