"""The kinds of artifact that the built-in steps exchange."""

import json
import pkgutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from engine import Artifact, Deliverable, Json, digest_file
from steps.targets import library_name, this_machine

if TYPE_CHECKING:
    Task = str
else:
    # The names of the files in tasks/, none of which is imported.
    _FILES = pkgutil.iter_modules([str(Path(__file__).with_name("tasks"))])
    Task = Literal[tuple(file.name.replace("_", "-") for file in _FILES if not file.ispkg)]
ProblemType = Literal["single_label_classification", "multi_label_classification", "regression"]
Precision = Literal["fp32", "fp16", "int8", "int4"]
Layout = Literal["packed", "standard"]
ORIGINAL = "original"
"""The folder in a checkpoint that leads back to the files that it was read from."""
WINDOWS = "rows"
"""Names the first axis where a text may give several rows."""
_VALIDATIONS = "validations.json"


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class TensorSpec(Record):
    name: str
    dtype: str
    """NumPy's name for it, or "string"."""
    shape: list[int | str]
    """A string names a free axis."""
    role: str | None = None
    """The documented name of what it holds (`input_ids`, `logits`, ...), whatever the graph calls it."""


class EncoderInfo(Record):
    """What the source's config or weights say of the encoder. None where they do not say."""

    family: str | None = None
    layers: int | None = None
    heads: int | None = None
    hidden_size: int | None = None
    vocab_size: int | None = None
    type_vocab_size: int | None = None
    max_length: int | None = None
    """The most tokens that the model has positions for."""
    pad_id: int | None = None
    task_id: int | None = None


class Side(Record):
    """How a late-interaction model reads its queries, or its documents."""

    name: str
    max_length: int | None = None
    marker: str = ""
    """A token that follows the first."""
    filler: str = ""
    """A token that fills each row up to its most tokens."""
    filler_is_seen: bool = True
    """The other tokens attend to it."""
    skipped: list[str] = []
    """Tokens that do not count."""
    unknown: str = ""
    """What a skipped token that the vocabulary lacks stands for."""


class TextInput(Record):
    """How an attached tokenizer was set up."""

    max_length: int
    pairs: bool
    special_tokens: dict[str, str] = {}
    prompt: str = ""
    """The model puts it before every text, or before the first of a pair."""
    template: list[str] = []
    """What stands before, between and after a row's texts, which are then one text. It holds any prompt."""
    side: Side | None = None
    stride: int | None = None
    """How many tokens the windows of a long text share. None if it is cut."""
    exposed: list[TensorSpec] = []
    """The tokenizer's outputs, which follow the model's own."""

    def exposes(self, role: str) -> bool:
        return any(spec.role == role for spec in self.exposed)


class ModelInfo(Record):
    """What travels with an ONNX model. `inputs` and `outputs` are those of the core: see `OnnxModel`."""

    version: Literal[1] = 1
    step: str
    """The step that wrote the graph."""
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    task: Task | None = None
    labels: list[str] | None = None
    problem_type: ProblemType | None = None
    """How a text classifier was trained, and so how its logits are read. None if its config does not say."""
    prompt: str | None = None
    """What the caller must put before every text, as sentence-transformers would."""
    default_prompt: str | None = None
    """What `attach_tokenizer` adds unless it is told otherwise."""
    prompts: dict[str, str] = {}
    """Those that the source names."""
    sides: list[Side] = []
    activation: str | None = None
    """What sentence-transformers applies to a cross-encoder's logits, by torch's name. The model does not."""
    pooling: list[str] | None = None
    """How a sentence embedding is made of the token vectors. Several modes are joined in this order."""
    normalize: bool | None = None
    """Whether a sentence embedding has unit length."""
    output_precision: Literal["int8", "binary"] | None = None
    """What a sentence embedding is rounded to, if anything."""
    license: str | None = None
    """The source's, from the front matter of its README."""
    overrides: list[str] = []
    """What the recipe has in place of what the checkpoint states."""
    encoder: EncoderInfo = EncoderInfo()
    precision: Precision = "fp32"
    layout: Layout | Literal["native"] | None = None
    """None until it is fused."""
    kernels: list[str] = []
    """Once it is compiled: the targets whose libraries are released with it."""
    use_gpu: bool = False
    external_data: bool = False
    """Keep the weights beside the graph even where they would fit inside it."""
    external_threshold: int = 1024
    """Where the weights are beside the graph, tensors of fewer bytes stay inside it."""
    text: TextInput | None = None
    reference: Json = {}
    """What `steps.measure.reference` needs, besides the source's files, to run the source as this model."""
    ir_version: int = 0
    opsets: dict[str, int] = {}
    oldest_runtime: dict[str, str] | None = None
    """For each package that runs the model, the oldest version that `target_runtime` fitted it to."""

    @property
    def released_inputs(self) -> list[TensorSpec]:
        if self.text is None:
            return self.inputs
        names = ["text", "text_pair"] if self.text.pairs else ["text"]
        return [TensorSpec(name=name, dtype="string", shape=["batch"], role=name) for name in names]

    @property
    def released_outputs(self) -> list[TensorSpec]:
        if self.text is None or self.text.stride is None:
            return self.outputs + (self.text.exposed if self.text else [])
        # The core's batch is one of windows.
        batch = self.inputs[0].shape[:1]
        return [
            spec.model_copy(update={"shape": [WINDOWS, *spec.shape[1:]]}) if spec.shape[:1] == batch else spec
            for spec in self.outputs
        ] + self.text.exposed


class Validation(Record):
    """What `validate` held a model to. It goes into the release, so it holds nothing measured."""

    reference: str
    scope: str
    """What that can and cannot catch."""


class _Validations(Record):
    sha256: str
    """The graph's, as a step may rewrite that and pass all else on."""
    passed: list[Validation]


class Checkpoint(Artifact):
    """An encoder's config and weights, or a user's own layer, with its tokenizer's files."""

    noun = "a checkpoint"

    def deliverable(self) -> Deliverable:
        files = super().deliverable().files
        return Deliverable(files={key: name for key, name in files.items() if name.split("/")[0] != ORIGINAL})


class Program(Artifact):
    """A Paddle inference program, with its tokenizer's files."""

    noun = "a Paddle inference program"


class OnnxModel(Artifact):
    """An ONNX model with all that later steps need to know of it. Write one with `steps.api`.

    The core is the model without its tokenizer. Steps rewrite the core alone and the tokenizer is joined
    to it again, so they work the same before and after `attach_tokenizer`.
    """

    noun = "an ONNX model"
    deliverable_module = "steps.deliverable"

    @cached_property
    def info(self) -> ModelInfo:
        return ModelInfo.model_validate_json(self.info_path.read_bytes())

    @property
    def info_path(self) -> Path:
        return self.folder / "info.json"

    @property
    def path(self) -> Path:
        """The model as it is released."""
        return self.folder / "model.onnx"

    @property
    def core_path(self) -> Path:
        return self.folder / "core" / "model.onnx" if self.info.text else self.path

    @property
    def library(self) -> Path | None:
        """The operator library that a compiled model needs on this machine."""
        return self.folder / library_name(this_machine()) if self.info.kernels else None

    @property
    def tokenizer_graph_path(self) -> Path:
        return self.folder / "tokenizer.onnx"

    @property
    def tokenizer_folder(self) -> Path:
        """The source's tokenizer files. `has_tokenizer` tells whether a vocabulary is among them."""
        return self.folder / "tokenizer"

    @property
    def source_folder(self) -> Path:
        """What the model is compared with: the checkpoint, program or ONNX file that it came from."""
        return self.folder / "source"

    @property
    def files(self) -> list[Path]:
        """The released model's graph, then its external data."""
        return [self.path, *sorted(self.folder.glob("*.data"))]

    def validations(self, digest: Callable[[Path], str] = digest_file) -> list[Validation]:
        """Those that this very graph has passed."""
        if not (path := self.folder / _VALIDATIONS).exists():
            return []
        stored = _Validations.model_validate_json(path.read_bytes())
        return stored.passed if stored.sha256 == digest(self.path) else []

    def add_validation(self, validation: Validation, digest: Callable[[Path], str]) -> None:
        passed = list(dict.fromkeys([*self.validations(digest), validation]))
        path = self.folder / _VALIDATIONS
        path.unlink(missing_ok=True)  # It is a link to an earlier step's.
        path.write_text(_Validations(sha256=digest(self.path), passed=passed).model_dump_json(), "utf-8")

    @property
    def stages(self) -> list["OnnxModel"]:
        """The models that this one was made from, oldest first. Each has only what it takes to run it."""
        return [OnnxModel(folder) for folder in sorted(self.folder.glob("stages/*"))]


class Package(Artifact):
    """A model in the folder that another program loads."""

    noun = "a packaged model"

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def description_path(self) -> Path:
        """Holds all of its deliverable but the files."""
        return self.folder / "package.json"

    def deliverable(self) -> Deliverable:
        files = {key: f"files/{name}" for key, name in Artifact(self.files).deliverable().files.items()}
        return Deliverable(files=files, **json.loads(self.description_path.read_bytes()))
