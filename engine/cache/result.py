"""What the action cache holds for a key."""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError

from engine.api.artifact import Deliverable
from engine.api.findings import Findings, Json
from engine.digests import digest_json
from engine.document import Document
from engine.files import InnerPath


class Blob(Document, frozen=True):
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    size: int


Tree = dict[InnerPath, Blob]


class Result(Document):
    version: Literal[1] = 1
    material: Json
    """All that the key was made from."""
    kind: str
    files: Tree
    deliverable: Deliverable = Field(default_factory=lambda: Deliverable(files={}))
    deliverable_code: str = ""
    """The digest of the kind's `deliverable_module` that gave `deliverable`. The key does not cover it."""
    findings: Findings = Field(default_factory=Findings)
    host: str = ""
    reusable: bool = True

    @property
    def key(self) -> str:
        return digest_json(self.material)

    @property
    def digest(self) -> str:
        """Of the artifact alone, so that a step whose output did not change stops a rebuild."""
        return digest_json([self.kind, {name: blob.sha256 for name, blob in self.files.items()}])

    def encode(self) -> bytes:
        body = self.model_dump_json().encode()
        return hashlib.sha256(body).hexdigest().encode() + b"\n" + body

    @classmethod
    def decode(cls, content: bytes, key: str) -> Self | None:
        """None unless `content` is an undamaged result of this format for `key`."""
        checksum, _, body = content.partition(b"\n")
        if checksum != hashlib.sha256(body).hexdigest().encode():
            return None
        try:
            result = cls.model_validate_json(body)
        except ValidationError:
            return None
        return result if result.key == key else None
