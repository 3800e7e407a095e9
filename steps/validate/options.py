import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from engine import InputPath, Options, did_you_mean
from steps.files.collection import Collection, HubCollection, Searched
from steps.files.data_file import DataFile, HubFile, local_or_on_hub
from steps.files.hub_address import inner_path, is_on_hub
from steps.validate.baseline_option import BaselineOption

Metric = Literal["accuracy", "f1", "macro_f1", "micro_f1", "entity_f1", "exact_match", "spearman"]
_RANKING_METRIC = "^(ndcg|recall|mrr)@([1-9][0-9]{0,2}|1000)$"
RankingMetric = Annotated[str, Field(pattern=_RANKING_METRIC)]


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


Rows = DataFile | HubFile | Collection | HubCollection


def _file_or_folder(value: Any, info: ValidationInfo) -> Rows:
    """Told apart here, so that an error speaks of only one of them."""
    if isinstance(value, Rows):
        return value
    stated = value if isinstance(value, dict) else {"path": value}
    if not _is_folder(stated, info):
        return local_or_on_hub(stated, info)
    kind: type[Collection | HubCollection] = HubCollection if is_on_hub(stated.get("path")) else Collection
    return kind.model_validate(stated, context=info.context)


def _is_folder(stated: dict[str, Any], info: ValidationInfo) -> bool:
    if is_on_hub(stated.get("path")):
        return not PurePosixPath(inner_path(stated["path"])).suffix
    try:
        return Path(_place(stated.get("path"), info)).is_dir()
    except ValueError:
        return bool(stated.keys() & Collection.model_fields.keys() - DataFile.model_fields.keys())


Data = Annotated[Rows, BeforeValidator(_file_or_folder, json_schema_input_type=str | Rows)]


def _is_a_metric(value: Any) -> Any:
    if value not in get_args(Metric) and not re.fullmatch(_RANKING_METRIC, str(value)):
        hint = did_you_mean(str(value), [*get_args(Metric), "ndcg@10", "recall@100", "mrr@10"])
        raise ValueError(f'"{value}" is not a metric; after @ comes 1 to 1000. {hint}')
    return value


class ValidateOptions(Options):
    reference: Annotated[InputPath | Interpreter, BeforeValidator(_file_or_interpreter)] | None = Field(
        None, examples=["expected.npz"]
    )
    """What to compare with: an .npz file of inputs and outputs that you saved from your own code, or
    `{python: PATH}` to run your own library on the original files. By default, a built-in reference."""
    data: Data | None = Field(None, examples=["data/dev.tsv"])
    """Your own inputs, with or without labels: a [data file](data.md), or a [BEIR folder](retrieval.md) to
    search. By default, built-in texts, or generated tensors for a model that has no tokenizer."""
    baseline: BaselineOption | None = Field(None, examples=["releases/1.0"])
    """An earlier release. With labels the model must not fall below it, and without it must agree with it."""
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
    it. The default (0.99; int8 0.98, int4 0.95) forgives a few near ties; your value does not.
    For a BEIR folder, the share of each query's top 10 that must be the source's."""
    metric: Annotated[Metric | RankingMetric, BeforeValidator(_is_a_metric)] | None = Field(
        None, examples=["f1"]
    )
    """What the gates score source and model by, on labelled `data`. By default the first of the task's
    [metrics](validation.md#metrics), such as `accuracy` for a classifier. For a BEIR folder it is
    `ndcg@K`, `recall@K` or `mrr@K`, and by default `ndcg@10`."""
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
        elif self.wants_score and (self.data is None or Path(self.data.path).suffix.lower() == ".txt"):
            raise ValueError(
                "metric, max_drop and min_score need labels. "
                "Set data to a file that has them. If this one is in CoNLL's format, name it .conll"
            )
        elif self.max_truncated is not None and self.data is None:
            raise ValueError("max_truncated needs your own texts to count. Set data to a file of them")
        return self

    @model_validator(mode="after")
    def _suits_the_data(self) -> Self:
        is_search = isinstance(self.data, Searched)
        if self.metric and is_search != ("@" in self.metric):
            raise ValueError(
                f"{self.metric} does not apply to a BEIR folder. Use ndcg@K, recall@K or mrr@K"
                if is_search
                else f"{self.metric} needs a BEIR folder as data, with corpus.jsonl, queries.jsonl and qrels/"
            )
        idle = {"min_cosine"} if is_search else {"query_model", "document_model", "same_index"}
        if self.baseline and (
            stated := sorted(idle & self.baseline.model_dump(exclude_defaults=True).keys())
        ):
            where = "does not apply" if is_search else "applies only"
            raise ValueError(f"the baseline's {stated[0]} {where} to a BEIR folder. Remove it")
        return self

    def without_retrieval(self) -> Self:
        """For the gates on a sample of a BEIR folder's texts. What is left out is the search's."""
        of_search = ("metric", "max_drop", "min_score", "min_agreement", "baseline")
        return self.model_copy(update=dict.fromkeys(of_search))

    @property
    def wants_score(self) -> bool:
        names_labels = isinstance(self.data, DataFile | HubFile) and self.data.label is not None
        return names_labels or (self.metric, self.max_drop, self.min_score) != (None, None, None)
