"""The options of `load`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from posixpath import normpath
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from engine import InputPath, Location, Options, StepError
from steps.load.adapter import AdapterFiles, adapter_in
from steps.load.detect import Format, Found, detect
from steps.load.needed import Needed, needed_files
from steps.model.roles import Role
from steps.sources.checkpoints.adapter_config import read_base
from steps.sources.fetch.files import Files, files_beside, folder_files

HUB = "hf:"
REPOSITORY = re.compile(r"hf:(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


class LayerCode(Options):
    file: InputPath = Field(examples=["model.py"])
    """A Python file. It may import installed packages, but not the files beside it."""
    factory: str = Field(examples=["build"])
    """The function or class in it that makes the layer when it is called with no arguments."""


def _split_layer(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    file, _, factory = value.rpartition(":")
    if not (file and factory.isidentifier()):
        raise ValueError('expected a Python file and a name in it, such as "model.py:build"')
    return {"file": file, "factory": factory}


class LoadOptions(Options):
    source: Location = Field(examples=["hf:sentence-transformers/all-MiniLM-L6-v2"])
    """A folder, a file, a .tar.gz or .zip archive, an `https://` address, or `hf:owner/name`."""
    revision: str | None = Field(None, min_length=1, examples=["v1.0"])
    """The branch, tag or commit of a hub model. The default is `main`."""
    file: str | None = Field(None, min_length=1, examples=["onnx/model.onnx"])
    """The model's file or folder inside the folder, archive or hub model, where it holds several."""
    sha256: str | None = Field(
        None, examples=["9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"]
    )
    """The digest of the file, archive or download. In a folder or hub model, that of `file`."""
    format: Format | None = Field(None, examples=["onnx"])
    """What the source is. It is detected by default."""
    config: InputPath | None = Field(None, examples=["ernie_config.json"])
    """A config file to use in place of the source's."""
    tokenizer: Location | None = Field(None, examples=["vocab.txt"])
    """A folder, a file or `hf:owner/name` with the tokenizer to use in place of the source's."""
    base: Location | None = Field(None, examples=["hf:google-bert/bert-base-uncased"])
    """The model that a PEFT adapter is merged into, given as `source` is. Default: the one that it names."""
    layer: Annotated[
        LayerCode | None, BeforeValidator(_split_layer, json_schema_input_type=LayerCode | str | None)
    ] = Field(None, examples=["model.py:build"])
    """Your own Paddle layer, as `model.py:factory`. `source` holds its weights. This runs its code."""
    roles: dict[str, Role] = Field(default_factory=dict, examples=[{"x0": "input_ids"}])
    """What an ONNX file's inputs and outputs hold, by name. Inferred by default."""

    @field_validator("source", "base")
    @classmethod
    def _is_known_address(cls, source: Path | str | None) -> Path | str | None:
        if not isinstance(source, str) or REPOSITORY.fullmatch(source):
            return source
        if source.startswith(HUB):
            raise ValueError("a hub model is written hf:owner/name; `revision` and `file` take the rest")
        if not _is_https(source):
            raise ValueError("expected a path, an https:// address or hf:owner/name")
        if page := _hub_page(source):
            rest = ", and its branch or file with `revision` or `file`" if page["rest"] else ""
            raise ValueError(f"that is the hub's web page. Name the model as {HUB}{page['name']}{rest}")
        return source

    @field_validator("tokenizer")
    @classmethod
    def _is_path_or_repository(cls, tokenizer: Path | str | None) -> Path | str | None:
        if isinstance(tokenizer, str) and not REPOSITORY.fullmatch(tokenizer):
            raise ValueError("expected a path or hf:owner/name")
        return tokenizer

    @field_validator("sha256")
    @classmethod
    def _is_digest(cls, sha256: str | None) -> str | None:
        if sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
            raise ValueError("expected 64 hexadecimal digits, as sha256sum prints them")
        return sha256 and sha256.lower()

    @model_validator(mode="after")
    def _options_fit_source(self) -> Self:
        is_hub = isinstance(self.source, str) and self.source.startswith(HUB)
        is_folder = isinstance(self.source, Path) and self.source.is_dir()
        if self.revision and not is_hub:
            raise ValueError("`revision` applies only to an hf:owner/name source. Remove it")
        if self.sha256 and not self.file and (is_hub or is_folder):
            instead = "Pin a hub model with `revision`" if is_hub else "Remove it"
            raise ValueError(f"`sha256` is one file's digest. {instead}, or name the file with `file`")
        if self.layer and self.format:
            raise ValueError(
                "`format` does not apply to a `layer`, whose weights are read by name. Remove it"
            )
        return self

    def model_in(self, files: Files) -> Found:
        return detect(files, self.format, is_layer=bool(self.layer))

    def needed(self, files: Files, found: Found) -> Needed:
        return needed_files(files, found, has_config=bool(self.config), has_tokenizer=bool(self.tokenizer))

    def local_adapter(self) -> AdapterFiles | None:
        if not isinstance(self.source, Path) or self.layer:
            return None
        if self.source.is_file():
            return adapter_in(files_beside(self.source))
        return adapter_in(replace(folder_files(self.source), named=self.file and normpath(self.file)))

    def stated_local_base(self) -> Path | None:
        """The folder that a local adapter names, where that is the base to use."""
        with suppress(StepError):  # The step reports it.
            if not self.base and (adapter := self.local_adapter()) and not adapter.has_base:
                named = read_base(adapter.config).base_model_name_or_path
                return adapter.local_base(named) if named else None
        return None

    def other_files(self) -> Mapping[str, Path]:
        """What goes with a source or base that is one file, and the base that an adapter names."""
        others = {"(base)": base} if (base := self.stated_local_base()) else {}
        if isinstance(self.base, Path):
            others = {
                f"(base)/{name}": path for name, path in LoadOptions(source=self.base).other_files().items()
            }
        return others | self._files_beside()

    def _files_beside(self) -> dict[str, Path]:
        if not (isinstance(self.source, Path) and self.source.is_file()):
            return {}
        if adapter := self.local_adapter():
            return {name: adapter.source.fetch(name) for name in adapter.source.names}
        files = files_beside(self.source)
        try:
            needed = self.needed(files, self.model_in(files))
        except StepError:  # An archive, or a fault that the step will report.
            return {}
        return {
            name: files.fetch(name)
            for name in (*needed.names, *needed.companions.unused)
            if name != files.named
        }


def _hub_page(address: str) -> re.Match[str] | None:
    from huggingface_hub.constants import HUGGINGFACE_CO_URL_HOME

    path = r"(?P<name>[\w.-]+/[\w.-]+)(/tree/main|(?P<rest>/(tree|blob)/.*))?/?([?#].*)?"
    return re.fullmatch(re.escape(HUGGINGFACE_CO_URL_HOME) + path, address)


def _is_https(address: str) -> bool:
    try:
        parts = urlsplit(address)
        return parts.scheme == "https" and parts.port != 0 and bool((parts.hostname or "").encode("idna"))
    except ValueError:
        return False
