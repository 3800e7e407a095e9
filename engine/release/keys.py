"""The elliptic-curve keys that releases are signed with."""

import hashlib
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from engine.errors import UsageError
from engine.problems import shown

PrivateKey = ec.EllipticCurvePrivateKey
PublicKey = ec.EllipticCurvePublicKey

_PASSWORD = "ENGINE_KEY_PASSWORD"
_HASHES = {"secp256r1": hashes.SHA256(), "secp384r1": hashes.SHA384(), "secp521r1": hashes.SHA512()}
_MAKE_PRIVATE = "Make one with: openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out key.pem"
_MAKE_PUBLIC = "The signer makes it with: openssl pkey -in key.pem -pubout -out key.pub"


def read_private_key(path: Path) -> PrivateKey:
    pem = path.read_bytes()
    is_encrypted = b"ENCRYPTED" in pem
    password = os.fsencode(os.environ.get(_PASSWORD, "")) if is_encrypted else b""
    try:
        key = serialization.load_pem_private_key(pem, password or None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if is_encrypted:
            problem = f"{_PASSWORD} does not open it" if password else f"{_PASSWORD} is not set"
            raise UsageError(
                f"{shown(path)} is encrypted, and {problem}", hint="Set that variable to the key's password."
            ) from None
        raise UsageError(f"{shown(path)} is not a private key in PEM format", hint=_MAKE_PRIVATE) from None
    if not isinstance(key, PrivateKey) or key.curve.name not in _HASHES:
        raise _other_kind(path, _MAKE_PRIVATE)
    return key


def read_public_key(path: Path) -> PublicKey:
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        raise UsageError(f"{shown(path)} is not a public key in PEM format", hint=_MAKE_PUBLIC) from None
    if not isinstance(key, PublicKey) or key.curve.name not in _HASHES:
        raise _other_kind(path, "Ask the signer for the public half of the key that signed the release.")
    return key


def algorithm(key: PrivateKey | PublicKey) -> ec.ECDSA:
    return ec.ECDSA(_HASHES[key.curve.name])


def fingerprint(key: PublicKey) -> str:
    pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(pem).hexdigest()


def _other_kind(path: Path, hint: str) -> UsageError:
    return UsageError(f"{shown(path)} is not an elliptic-curve key on P-256, P-384 or P-521", hint=hint)
