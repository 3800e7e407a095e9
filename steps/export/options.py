"""The options of `export`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from engine import InputPath, Options, StepError
from steps.artifacts import Task
from steps.model.roles import OutputPrecision, Pooling, Role, TokenRole

Name = Annotated[str, Field(min_length=1)]
Dtype = Literal["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


def _axis(size: Any) -> Any:
    if size is None or size == -1:
        return None
    if isinstance(size, str) and size.isdecimal():
        size = int(size)
    if (type(size) is int and size > 0) or (isinstance(size, str) and size.isidentifier()):
        return size
    raise ValueError("an axis is a positive size, a name such as batch, or null or -1 for a free one")


class InputSpec(Options):
    name: Name = Field(examples=["image"])
    """The input's name."""
    dtype: Dtype | None = Field(None, examples=["int64"])
    """Its type. The default is the example's, or else float32."""
    shape: list[Annotated[int | str | None, BeforeValidator(_axis)]] | None = Field(
        None, examples=[["batch", 3, 224, 224]]
    )
    """Its axes: a size for a fixed one; a name, null or -1 for a free one."""
    example: InputPath | None = Field(None, examples=["image.npy"])
    """A .npy array to check the export on. It also gives the type and shape where they are not stated."""

    @model_validator(mode="after")
    def _has_shape(self) -> Self:
        if self.shape is None and self.example is None:
            raise ValueError(f'give "{self.name}" a shape or an example')
        return self


class ExportOptions(Options):
    task: Task | None = Field(None, examples=["sentence-embedding"])
    """The head to export. The default is what the checkpoint says it is."""
    opset: int = Field(17, ge=11, le=21, examples=[13])
    """The ONNX opset, from 11 to 21."""
    inputs: list[TokenRole] | None = Field(None, min_length=1, examples=[["input_ids", "attention_mask"]])
    """A checkpoint's inputs, in order. By default: input_ids, attention_mask and any token_type_ids."""
    outputs: list[StrictInt | Name] | None = Field(None, min_length=1, examples=[["pooler_output"]])
    """The outputs to keep, in order, by name or by position from 0. Unneeded inputs are dropped."""
    rename: dict[str, Name] = Field(default_factory=dict, examples=[{"logits": "scores"}])
    """New names for inputs and outputs, by their old ones."""
    input_spec: list[InputSpec] | None = Field(
        None, min_length=1, examples=[[{"name": "image", "shape": ["batch", 3, 224, 224]}]]
    )
    """The inputs of your own layer. For a program, new axes or examples for the inputs named."""
    roles: dict[str, Role] = Field(default_factory=dict, examples=[{"x0": "input_ids"}])
    """What the inputs and outputs of a program or your own layer hold, by name. Inferred by default."""
    pooling: Pooling | None = Field(None, examples=["cls"])
    """How `sentence-embedding` pools the tokens. The default comes from the sentence-transformers files."""
    normalize: bool | None = Field(None, examples=[True])
    """Whether `sentence-embedding` scales to unit length. The default comes from the same files."""
    truncate_dim: int | None = Field(None, ge=1, examples=[256])
    """Keep only the embedding's first values, as Matryoshka models allow. It is normalised after the cut."""
    output_precision: OutputPrecision | None = Field(None, examples=["binary"])
    """`int8` gives 127 times the embedding, and `binary` its signs, 8 to a byte. Default: `float32`."""
    prompt_by_caller: bool | None = Field(None, examples=[True])
    """You put the model's default prompt before every text, so `attach_tokenizer` does not add it."""

    @field_validator("inputs", "outputs", "rename", "input_spec")
    @classmethod
    def _names_differ(cls, value: Any) -> Any:
        items = value.values() if isinstance(value, dict) else value or []
        names = [item.name if isinstance(item, InputSpec) else item for item in items]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{repeated[0]}" is there twice. Remove one')
        return value

    @field_validator("input_spec")
    @classmethod
    def _examples_are_complete(cls, specs: list[InputSpec] | None) -> list[InputSpec] | None:
        if len({spec.example is None for spec in specs or []}) > 1:
            raise ValueError("give every input an example, or none: they are run together")
        return specs

    @field_validator("task", mode="before")
    @classmethod
    def _generates_no_text(cls, task: Any) -> Any:
        if str(task).endswith("-generation"):
            raise ValueError("text generation is out of scope. A decoder can embed, classify or rerank texts")
        return task

    @model_validator(mode="after")
    def _pooling_fits_task(self) -> Self:
        if self.task not in (None, "sentence-embedding") and (self.pooling or self.normalize is not None):
            raise ValueError(
                f"`pooling` and `normalize` apply to sentence-embedding, not {self.task}. Remove them"
            )
        for name in ("truncate_dim", "output_precision"):
            if self.task not in (None, "sentence-embedding") and getattr(self, name):
                raise ValueError(f"`{name}` applies to sentence-embedding, not {self.task}. Remove it")
        return self

    def refuse(self, names: tuple[str, ...], kind: str, reason: str) -> None:
        for name in names:
            if getattr(self, name) not in (None, {}):
                raise StepError(
                    f"`{name}` does not apply to {kind}", hint=f"Remove it. {reason}", option=name
                )
