"""model.sig, in OpenSSF's model-signing format: a Sigstore bundle around a signed list of files."""

import base64
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from pydantic import Base64Bytes, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from engine.digests import digest_file
from engine.document import Document, first_fault
from engine.errors import RefusedError, UsageError
from engine.files import write_atomically
from engine.problems import shown
from engine.release.check import differences_in, every_file
from engine.release.contents import SIGNATURE
from engine.release.keys import PrivateKey, PublicKey, algorithm, fingerprint

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_PREDICATE_TYPE = "https://model_signing/signature/v1.0"
_Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class _Part(Document):
    model_config = ConfigDict(alias_generator=to_camel)


class _Signature(_Part):
    sig: Base64Bytes


class _Envelope(_Part):
    payload: Base64Bytes
    payload_type: Literal["application/vnd.in-toto+json"]
    signatures: list[_Signature]


class _Bundle(_Part):
    dsse_envelope: _Envelope


class _Serialization(_Part):
    method: Literal["files"]


class _Resource(_Part):
    name: str
    algorithm: Literal["sha256"]
    digest: _Sha256


class _Predicate(_Part):
    serialization: _Serialization
    resources: list[_Resource]


class _Statement(_Part):
    predicate_type: Literal["https://model_signing/signature/v1.0"]
    predicate: _Predicate


def sign_release(release: Path, key: PrivateKey) -> int:
    """Returns how many files the signature covers."""
    names = sorted(every_file(release), key=lambda name: name.split("/"))
    if links := [name for name in names if (release / name).is_symlink()]:
        message = f"{shown(release / links[0])} is a symbolic link, which the format's own tool refuses"
        raise UsageError(message, hint="Sign a copy that holds the files themselves.")
    digests = {name: digest_file(release / name) for name in names}
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": release.resolve().name, "digest": {"sha256": _of_all(digests.values())}}],
        "predicateType": _PREDICATE_TYPE,
        "predicate": {
            "serialization": {
                "method": "files",
                "hash_type": "sha256",
                "allow_symlinks": False,
                "ignore_paths": [SIGNATURE],
            },
            "resources": [
                {"name": name, "algorithm": "sha256", "digest": digest} for name, digest in digests.items()
            ],
        },
    }
    payload = json.dumps(statement, indent=2).encode()
    signature = key.sign(_signed_bytes(payload), algorithm(key))
    bundle = {
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {"publicKey": {"hint": fingerprint(key.public_key())}, "tlogEntries": []},
        "dsseEnvelope": {
            "payload": base64.b64encode(payload).decode(),
            "payloadType": _PAYLOAD_TYPE,
            "signatures": [{"sig": base64.b64encode(signature).decode(), "keyid": ""}],
        },
    }
    write_atomically(release / SIGNATURE, json.dumps(bundle, indent=2) + "\n")
    return len(digests)


def verify_signature(release: Path, key: PublicKey) -> None:
    """Every file must be signed, even one that the signer chose to ignore."""
    if found := differences_in(release, every_file(release), _signed_digests(release / SIGNATURE, key)):
        hint = "Do not use it. Get it again from its signer."
        raise RefusedError("\n".join([f"{shown(release)} is not as it was signed", *found]), hint=hint)


def _signed_digests(path: Path, key: PublicKey) -> dict[str, str]:
    if not path.is_file():
        message = f"{shown(path.parent)} is not signed: it has no {SIGNATURE}"
        raise RefusedError(message, hint="Its publisher signs it with `engine sign`.")
    try:
        envelope = _Bundle.model_validate_json(path.read_bytes()).dsse_envelope
        if not any(_is_signed(envelope.payload, each.sig, key) for each in envelope.signatures):
            message = f"{shown(path)} was not made with this key, or was changed since"
            raise RefusedError(message, hint="Check that the public key is the signer's.")
        resources = _Statement.model_validate_json(envelope.payload).predicate.resources
    except ValidationError as error:
        message = f"{shown(path)} is not a signature of whole files by SHA-256: {first_fault(error)}"
        raise RefusedError(message, hint="Get it again from its signer, or sign the release again.") from None
    return {resource.name: resource.digest for resource in resources}


def _is_signed(payload: bytes, signature: bytes, key: PublicKey) -> bool:
    try:
        key.verify(signature, _signed_bytes(payload), algorithm(key))
    except InvalidSignature:
        return False
    return True


def _signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return f"DSSEv1 {len(_PAYLOAD_TYPE)} {_PAYLOAD_TYPE} {len(payload)} ".encode() + payload


def _of_all(digests: Iterable[str]) -> str:
    return hashlib.sha256(bytes.fromhex("".join(digests))).hexdigest()
