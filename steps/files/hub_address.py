"""What the options that name a data set on the hub share. `steps.sources.fetch.hub_data` fetches it."""

import re
from typing import Any

from pydantic import Field, field_validator

from engine import Options

_HUB = "hf:"
_ADDRESS = re.compile(r"hf:datasets(/\w[\w.-]*){2}(/.*)?", re.ASCII)


def is_on_hub(path: Any) -> bool:
    return isinstance(path, str) and path.startswith(_HUB)


def inner_path(address: str) -> str:
    """What follows the data set's name."""
    return "/".join(address.split("/")[3:]).rstrip("/")


class HubAddress(Options):
    path: str
    revision: str | None = Field(None, min_length=1, examples=["v1.0"])
    """The data set's branch, tag or commit. The default is `main`."""

    @property
    def repository(self) -> str:
        return "/".join(self.path.removeprefix(_HUB).split("/")[:3])

    @field_validator("path", mode="before")
    @classmethod
    def _is_an_address(cls, path: Any) -> Any:
        if not _ADDRESS.fullmatch(str(path)):
            raise ValueError("a file of a hub data set is written hf:datasets/owner/name/file")
        return path
