"""Works out what a graph of unknown origin takes and gives: its roles, its task and its encoder's sizes."""

from collections.abc import Callable, Mapping
from pathlib import Path

import onnx_ir as ir

from engine import Json, StepError
from steps.artifacts import EncoderInfo, ModelInfo, TensorSpec
from steps.lift.signature.roles import check_stated, input_roles, output_roles
from steps.lift.signature.shapes import settle_shapes
from steps.lift.signature.tables import EmbeddingTable, embedding_tables
from steps.model.tensor import Tensors
from steps.onnx.store import signature
from steps.samples import generated_feeds
from steps.sources.encoder.describe import describe_config
from steps.tasks import all_tasks, task_named
from steps.text import load_tokenizer
from steps.text.files import has_tokenizer

# A table with more rows is unlikely to hold positions, and would be slow to try.
_MAX_POSITIONS = 4100


def describe_graph(
    graph: ir.Graph,
    info: ModelInfo,
    config: Json,
    stated: Mapping[str, str],
    tokenizer: Path,
    run: Callable[[Tensors], Tensors],
    note: Callable[[str], None],
    former_names: Mapping[str, str] | None = None,
) -> tuple[ModelInfo, list[int]]:
    """`info` with what the graph, config and `stated` roles say, and the rows of possible position tables.

    `former_names` has what each renamed input or output was called, which may tell its role.
    """
    former = former_names or {}
    inputs, outputs = signature(graph.inputs, []), signature(graph.outputs, [])
    check_stated(stated, inputs, outputs)

    tables = embedding_tables(graph)
    inputs = _with_roles(inputs, input_roles(inputs, tables, stated, former, has_tokenizer(tokenizer)))
    fed = {spec.role: table for spec in inputs for table in tables if spec.role and table.input == spec.name}
    if not any(spec.role == "input_ids" for spec in inputs):
        if has_tokenizer(tokenizer):
            note("no input is known to hold token ids; `roles` can say which does")
        if config:
            note("the config is not used, since it can only describe a model that takes token ids")
        return info.model_copy(update={"inputs": inputs, "outputs": _with_roles(outputs, stated)}), []

    try:
        encoder, labels, problem_type = describe_config(config)
    except StepError as error:  # Its hint names patch_config, which takes only checkpoints.
        raise StepError(error.message, hint="Correct it, or name another with load's `config`.") from None
    encoder = _with_tables(encoder, fed)
    _check_vocabulary(tokenizer, encoder.vocab_size)
    info = info.model_copy(update={"inputs": inputs, "encoder": encoder})
    settle_shapes(graph, info, run, note)
    outputs = signature(graph.outputs, [])
    outputs = _with_roles(outputs, output_roles(graph, outputs, encoder.hidden_size, stated, former))
    shapes = {spec.role: spec.shape for spec in outputs}
    task = next((name for name, each in all_tasks().items() if each.recognises(shapes, encoder)), None)
    if inferred := [spec for spec in inputs + outputs if spec.name not in (spec.role, *stated)]:
        roles = ", ".join(f"{spec.name} is {spec.role or 'unknown'}" for spec in inferred)
        note(f"inferred that {roles}; `roles` can say otherwise")
    labels = _labels(labels, outputs) if labels and task_named(task).has_labels else None
    described = {"outputs": outputs, "task": task, "labels": labels}
    if task_named(task).has_problem_type:
        info = info.model_copy(update={"problem_type": problem_type})
    return info.model_copy(update=described), _position_rows(tables, fed)


def with_length_limit(
    info: ModelInfo, position_rows: list[int], run: Callable[[Tensors], Tensors]
) -> ModelInfo:
    """Find how many tokens the model takes, unless its config says so credibly. RoBERTa reserves two."""
    ids = next((spec for spec in info.inputs if spec.role == "input_ids"), None)

    def limited(length: int | None) -> ModelInfo:
        return info.model_copy(update={"encoder": info.encoder.model_copy(update={"max_length": length})})

    def runs(length: int) -> bool:
        try:
            run(generated_feeds(info, [(1, length)])[0])
        except Exception:  # Paddle and onnxruntime each raise several kinds for an index out of range.
            return False
        return True

    if ids and isinstance(ids.shape[1], int):
        return limited(ids.shape[1])
    stated = info.encoder.max_length
    if stated and any(stated <= rows for rows in position_rows):
        return info
    # A table that the model runs past holds something else.
    rows = next((rows for rows in position_rows if not runs(rows + 1)), 0)
    return limited(next((length for length in range(rows, max(rows - 3, 0), -1) if runs(length)), stated))


def _with_roles(specs: list[TensorSpec], roles: Mapping[str, str]) -> list[TensorSpec]:
    return [spec.model_copy(update={"role": roles.get(spec.name)}) for spec in specs]


def _with_tables(encoder: EncoderInfo, fed: Mapping[str, EmbeddingTable]) -> EncoderInfo:
    sizes = {}
    if words := fed.get("input_ids"):
        if encoder.vocab_size not in (None, words.rows):
            raise StepError(
                f"the config has vocab_size {encoder.vocab_size}, but the word table has {words.rows} rows",
                hint="It belongs to another model. Name the right one with load's `config`.",
            )
        sizes = {"vocab_size": words.rows, "hidden_size": encoder.hidden_size or words.width}
    if types := fed.get("token_type_ids"):
        sizes["type_vocab_size"] = types.rows
    return encoder.model_copy(update=sizes)


def _check_vocabulary(tokenizer: Path, rows: int | None) -> None:
    try:
        tokens = load_tokenizer(tokenizer).vocab_size
    except StepError:  # There is none, or the step that needs it will say what is wrong with it.
        return
    if rows is not None and tokens > rows:
        raise StepError(
            f"the tokenizer has {tokens} tokens, but the model's word table has only {rows} rows",
            hint="It belongs to another model. Name the right one with load's `tokenizer`.",
        )


def _position_rows(tables: list[EmbeddingTable], fed: Mapping[str, EmbeddingTable]) -> list[int]:
    width = fed["input_ids"].width if "input_ids" in fed else None
    computed = [table for table in tables if table.input is None and width in (None, table.width)]
    candidates = [fed["position_ids"]] if "position_ids" in fed else computed
    return sorted({table.rows for table in candidates if table.rows <= _MAX_POSITIONS})


def _labels(labels: list[str], outputs: list[TensorSpec]) -> list[str]:
    logits = next(spec for spec in outputs if spec.role == "logits")
    if logits.shape and isinstance(logits.shape[-1], int) and logits.shape[-1] != len(labels):
        raise StepError(
            f'the config names {len(labels)} labels, but "{logits.name}" has {logits.shape[-1]} columns',
            hint="It belongs to another model. Name the right one with load's `config`.",
        )
    return labels
