"""A checkpoint's folder. The config has a file to itself, so that patching it copies no weights."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from engine import Json, write_pieces
from steps.artifacts import Record
from steps.checkpoint.config import Library
from steps.checkpoint.naming import Naming

if TYPE_CHECKING:
    from steps.model.tensor import Tensors

CONTENTS_FILE = "checkpoint.json"
CONFIG_FILE = "config.json"
REMARKS_FILE = "remarks.json"
_STATED_FILE = "stated.json"
WEIGHTS_FILE = "weights.safetensors"


class StoredTensor(Record):
    source_name: str
    shape: tuple[int, ...]


class SentenceModule(Record):
    """One entry of sentence-transformers' modules.json, after the encoder."""

    kind: str
    config: Json


class SentenceSettings(Record):
    """What sentence-transformers does besides running its modules."""

    prompt_name: str | None = None
    prompts: dict[str, str] = {}
    version: tuple[int, ...] = ()
    """The major and minor version that saved the model, if it says."""
    truncate_dim: int | None = None
    model_type: str = "SentenceTransformer"
    activation: str | None = None
    of_tasks: Json = {}
    """The keys that only one task reads."""
    similarity: str | None = None

    @property
    def prompt(self) -> str:
        """Goes before every text."""
        return self.prompts.get(self.prompt_name or "", "")

    def saved_before(self, version: tuple[int, int]) -> bool:
        return () < self.version < version


class SetFitHead(Record):
    """What goes with the tensors `setfit.weight` and `setfit.bias`."""

    normalize: bool = False
    shares_sigmoids: bool = False
    """A class's probability is its share of all classes' sigmoids, and not a softmax."""
    refusal: str | None = None
    """Why the head cannot be used."""


class Remarks(Record):
    """Fields of `ModelInfo` that the files around a model give."""

    license: str | None = None
    activation: str | None = None
    prompt: str | None = None
    default_prompt: str | None = None
    prompts: dict[str, str] = {}


class Contents(Record):
    """All that is known of a checkpoint but its config, without opening its weights."""

    version: Literal[2] = 2
    library: Library
    model_type: str
    config_name: str
    """What the user's config file is called."""
    naming: Naming
    prefix: str
    layers: int
    tensors: dict[str, StoredTensor]
    decoder_is_words: bool
    """The source has a decoder equal to the word embedding, so it is stored once."""
    sentence_modules: list[SentenceModule]
    sentence_settings: SentenceSettings
    setfit: SetFitHead | None = None

    def source_name(self, name: str) -> str:
        """What the user's file calls a canonical tensor, or would call it."""
        if name in self.tensors:
            return self.tensors[name].source_name
        return next(iter(self.naming.spell(name, self.prefix)), name)

    def has_module(self, kind: str) -> bool:
        return any(module.kind == kind for module in self.sentence_modules)

    def size(self, name: str, axis: int) -> int:
        return self.tensors[name].shape[axis]


def is_encoder(folder: Path) -> bool:
    """Whether an artifact's folder holds an encoder checkpoint."""
    return (folder / CONTENTS_FILE).is_file()


def read_contents(folder: Path) -> Contents:
    return Contents.model_validate(json.loads((folder / CONTENTS_FILE).read_bytes()))


def write_contents(folder: Path, contents: Contents) -> None:
    _write_json(folder / CONTENTS_FILE, contents.model_dump(mode="json"))


def write_weights(folder: Path, tensors: "Tensors") -> None:
    """Contiguous float32 ones. The safetensors library would leave the file to be hashed afterwards."""
    entries, end = {}, 0
    for name, tensor in sorted(tensors.items()):
        start, end = end, end + tensor.nbytes
        entries[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    data = (tensors[name].reshape(-1).view("u1").data for name in entries)
    write_pieces(folder / WEIGHTS_FILE, [len(header).to_bytes(8, "little"), header, *data])


def map_weights(folder: Path) -> "Tensors":
    """Views of the file, which holds only float32. The safetensors library would copy each tensor."""
    import numpy as np

    file = np.asarray(np.memmap(folder / WEIGHTS_FILE, np.uint8, mode="r"))
    start = 8 + int.from_bytes(file[:8], "little")
    return {
        name: file[start:][slice(*entry["data_offsets"])].view(np.float32).reshape(entry["shape"])
        for name, entry in json.loads(file[8:start].tobytes()).items()
    }


def read_config(folder: Path) -> Json:
    config: Json = json.loads((folder / CONFIG_FILE).read_bytes())
    return config


def read_stated(folder: Path) -> Json | None:
    """The source's own config, before `load` or `patch_config` changed it. None if it has none."""
    return json.loads((folder / _STATED_FILE).read_bytes()) if (folder / _STATED_FILE).exists() else None


def write_stated(folder: Path, config: Json) -> None:
    _write_json(folder / _STATED_FILE, config)


def write_config(folder: Path, config: Json) -> None:
    _write_json(folder / CONFIG_FILE, config)


def read_remarks(folder: Path) -> Remarks:
    path = folder / REMARKS_FILE
    return Remarks.model_validate_json(path.read_bytes()) if path.exists() else Remarks()


def write_remarks(folder: Path, remarks: Remarks) -> None:
    if stated := remarks.model_dump(exclude_defaults=True):
        _write_json(folder / REMARKS_FILE, stated)


def _write_json(path: Path, value: Json) -> None:
    path.write_bytes(json.dumps(value, indent=2, sort_keys=True).encode() + b"\n")
