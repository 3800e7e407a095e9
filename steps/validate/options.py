from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from engine import InputPath, Options
from steps.files.data_file import DataOption

Metric = Literal["accuracy", "f1", "macro_f1", "micro_f1", "entity_f1", "exact_match", "spearman"]


def _place(value: Any, info: ValidationInfo) -> str:
    return str(TypeAdapter(InputPath).validate_python(value, context=info.context))


class Interpreter(Options):
    # Neither its bytes nor its place belong in a key or a release. The pin has its libraries' versions.
    python: Annotated[str, BeforeValidator(_place), PlainSerializer(lambda _: "(local)")] = Field(
        examples=["../train/.venv/bin/python"]
    )
    """The path of an interpreter that has your transformers, sentence-transformers or PaddleNLP."""


def _file_or_interpreter(value: Any, info: ValidationInfo) -> Path | Interpreter:
    if isinstance(value, dict | Interpreter):
        return Interpreter.model_validate(value, context=info.context)
    path = Path(_place(value, info))
    if path.is_dir() or path.suffix.lower() != ".npz":
        raise ValueError(f"{path.name} is not an .npz file. For an interpreter, write {{python: PATH}}")
    return path


class ValidateOptions(Options):
    reference: Annotated[InputPath | Interpreter, BeforeValidator(_file_or_interpreter)] | None = Field(
        None, examples=["expected.npz"]
    )
    """What to compare with: an .npz file of inputs and outputs that you saved from your own code, or
    `{python: PATH}` to run your own library on the original files. By default, a built-in reference."""
    data: DataOption | None = Field(None, examples=["data/dev.tsv"])
    """Your own inputs, with or without labels: a [data file](data.md). By default, built-in
    texts, or generated tensors for a model that has no tokenizer."""
    half: Literal[1, 2] | None = Field(None, examples=[2])
    """Use only this half of the rows. `engine tune` chooses on the first, and scores on the second."""
    atol: float | None = Field(None, ge=0, examples=[1e-3])
    """Each value must be within `atol + rtol * |source|` of the source's. By default 1e-4 of the output's
    largest value; below fp32 this is checked only if `atol` or `rtol` is set."""
    rtol: float | None = Field(None, ge=0, examples=[1e-3])
    """The part of the tolerance that grows with the source's value. By default 0."""
    min_cosine: float | None = Field(None, ge=-1, le=1, examples=[0.995])
    """The lowest cosine with the source that any input's vector may have; logits are taken over all inputs
    together. By default 0.9999 for fp32, 0.999 for fp16, 0.98 for int8 and 0.9 for int4."""
    max_error: float | None = Field(None, ge=0, examples=[0.1])
    """The most that `|model - source| / |source|` may be over all of an output's values. By default the
    error that goes with the default `min_cosine`, or with yours if that is lower: 0.2 for int8."""
    max_row_error: float | None = Field(None, ge=0, examples=[0.3])
    """The same measure for the worst input's logits or other scores. By default three times `max_error`."""
    max_batch_error: float | None = Field(None, ge=0, examples=[0.01])
    """The measure of `max_error` between rows run alone and in a padded batch. By default 1e-4 for fp32, and
    otherwise half of `max_error`. A value that you set holds for every output, whatever the source does."""
    min_agreement: float | None = Field(None, ge=0, le=1, examples=[0.99])
    """The share of labels or answers that must equal the source's, or the rank correlation of scores with
    it. The default (0.99; int8 0.98, int4 0.95) forgives a few near ties; your value does not."""
    metric: Metric | None = Field(None, examples=["f1"])
    """What the gates score source and model by, on labelled `data`. By default the first of the task's
    [metrics](validation.md#metrics), such as `accuracy` for a classifier."""
    max_drop: float | None = Field(None, ge=0, le=1, examples=[0.003])
    """How far the model's `metric` may fall below the source's, as a fraction: 0.003 is 0.3 points.
    By default, and without `min_score`, a drop fails if it is over a point and plainly beyond chance."""
    min_score: float | None = Field(None, ge=-1, le=1, examples=[0.85])
    """The lowest `metric` that the model may have. It catches a mistake that source and model share, such as
    the wrong tokenizer or an input with the wrong role."""
    max_truncated: float | None = Field(None, ge=0, le=1, examples=[0.01])
    """The largest share of your rows that may be cut, because they have more tokens than the model takes."""
    max_size_mb: float | None = Field(None, gt=0, examples=[120])
    """The largest size of the model's files, in millions of bytes."""
    max_latency_ms: float | None = Field(None, gt=0, examples=[10])
    """The longest median time for one input of median length, on the machine that builds."""
    threads: int | None = Field(None, ge=1, le=1024, examples=[2])
    """How many threads to run and to time the model with. By default onnxruntime chooses."""
    stages: bool = Field(True, examples=[False])
    """Also measure the model as each earlier step left it, to chart them and to tell which lost accuracy."""

    @model_validator(mode="after")
    def _scores_need_labels(self) -> Self:
        if isinstance(self.reference, Path):
            if self.data:
                raise ValueError(
                    "the rows of a `reference` file are the inputs, so `data` would go unused. "
                    "Put your labels in that file as `labels`, or give `data` to a second validate step"
                )
        elif self.wants_score and (self.data is None or self.data.path.suffix.lower() == ".txt"):
            raise ValueError(
                "metric, max_drop and min_score need labels. "
                "Set data to a file that has them. If this one is in CoNLL's format, name it .conll"
            )
        elif self.max_truncated is not None and self.data is None:
            raise ValueError("max_truncated needs your own texts to count. Set data to a file of them")
        return self

    @property
    def wants_score(self) -> bool:
        names_labels = self.data is not None and self.data.label is not None
        return names_labels or (self.metric, self.max_drop, self.min_score) != (None, None, None)
