"""Decide the model that a checkpoint and export's options describe, without loading Paddle or any weight."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from engine import StepError, did_you_mean
from steps.artifacts import EncoderInfo, ProblemType, Record, Task, TensorSpec
from steps.checkpoint import Pooling, tasks
from steps.checkpoint.resolve import Arithmetic, Resolved, resolve
from steps.checkpoint.sentence import SentenceHead, plan_sentence_head
from steps.checkpoint.store import Contents, read_config, read_contents
from steps.model.roles import InputRole

_TOKENS: list[int | str] = ["batch", "sequence"]


class ModelPlan(Record):
    task: Task
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    labels: list[str] | None
    problem_type: ProblemType | None
    encoder: EncoderInfo
    arithmetic: Arithmetic
    head: list[str]
    """The parts of the checkpoint that follow the encoder."""
    sentence: SentenceHead | None


def plan_model(
    folder: Path,
    note: Callable[[str], None],
    *,
    task: Task | None = None,
    inputs: Sequence[str] | None = None,
    pooling: Pooling | None = None,
    normalize: bool | None = None,
) -> ModelPlan:
    contents = read_contents(folder)
    resolved = resolve(contents, read_config(folder), note)
    config = resolved.config
    chosen = tasks.choose_task(task, config, contents)
    if task is None:
        note(f"no task was given; exporting the checkpoint as {chosen}")

    sentence = None
    if chosen == "sentence-embedding":
        sentence = plan_sentence_head(contents, config.get("hidden_size"), pooling, normalize, note)
    elif pooling is not None or normalize is not None:
        option = "pooling" if pooling else "normalize"
        raise StepError(
            f"{option} applies to sentence embeddings, but the task is {chosen}",
            hint="Add `task: sentence-embedding`, or remove it.",
            option=option,
        )
    head = _head(chosen, resolved, contents)
    if chosen == "feature-extraction" and not head and "pooler.weight" in contents.family.naming.names:
        note(f"the weights lack {contents.source_name('pooler.weight')}, so there is no pooler_output")
    labels = tasks.labels(chosen, config, contents)
    if labels and not config.get("id2label"):
        note(f"{config.name} names no labels; using LABEL_0 and so on (patch_config can set id2label)")
    return ModelPlan(
        task=chosen,
        inputs=_specs("int64", dict.fromkeys(_input_names(inputs, resolved, contents), _TOKENS)),
        outputs=_specs("float32", _output_shapes(chosen, head, labels, sentence, resolved)),
        labels=labels,
        problem_type=config.get("problem_type") if chosen == "text-classification" else None,
        encoder=resolved.info,
        arithmetic=resolved.arithmetic,
        head=head,
        sentence=sentence,
    )


def _specs(dtype: str, shapes: dict[str, list[int | str]]) -> list[TensorSpec]:
    return [TensorSpec(name=name, dtype=dtype, shape=shape, role=name) for name, shape in shapes.items()]


def _head(task: Task, resolved: Resolved, contents: Contents) -> list[str]:
    if task == "feature-extraction":
        return ["pooler"] if tasks.has_part(contents, "pooler") else []
    parts = tasks.head_parts(task, contents)
    if task != "fill-mask":
        return parts
    # `load` keeps a decoder only where it differs from the word embedding.
    config, separate = resolved.config, "decoder" in contents.tensors
    if separate and config.get("tie_word_embeddings") is not False:
        raise StepError(
            f"{contents.source_name('decoder')} differs from {contents.source_name('words')}, "
            f"but {config.name} leaves the two tied",
            hint=f"If they were trained apart, say so. {config.fix('tie_word_embeddings', 'false')}",
        )
    if config.get("tie_word_embeddings") is False and not (separate or contents.decoder_is_words):
        raise StepError(
            f"{config.says('tie_word_embeddings')}, but the weights lack {contents.source_name('decoder')}",
            hint=config.fix("tie_word_embeddings", "true"),
        )
    return [*parts, "decoder"] if separate else parts


def _input_names(wanted: Sequence[str] | None, resolved: Resolved, contents: Contents) -> Sequence[str]:
    types = resolved.info.type_vocab_size or 0
    if wanted is None:
        return ["input_ids", "attention_mask", *(["token_type_ids"] if types > 1 else [])]

    def refuse(message: str, hint: str) -> StepError:
        return StepError(message, hint=hint, option="inputs")

    for name in wanted:
        if name not in get_args(InputRole):
            raise refuse(f'an encoder has no input "{name}"', did_you_mean(name, get_args(InputRole)))
        if wanted.count(name) > 1:
            raise refuse(f"inputs names {name} twice", "Remove one.")
    if "input_ids" not in wanted:
        raise refuse("inputs lacks input_ids", "Add it: the model cannot run without it.")
    if "token_type_ids" in wanted and not types:
        raise refuse(f"this {contents.model_type} checkpoint has no token types", "Remove token_type_ids.")
    if "task_type_ids" in wanted and "task_types" not in contents.tensors:
        raise refuse(
            "inputs has task_type_ids, but the weights have no task embedding", "Remove task_type_ids."
        )
    if "task_type_ids" in wanted and resolved.arithmetic.task_id is None:
        raise refuse(
            "inputs has task_type_ids, but the task embedding is off (use_task_id is not true)",
            "Either remove task_type_ids from inputs, which keeps the model as it was published, or turn the "
            "embedding on with `set: {use_task_id: true}` in a patch_config step, which changes its outputs.",
        )
    return wanted


def _output_shapes(
    task: Task, head: list[str], labels: list[str] | None, sentence: SentenceHead | None, resolved: Resolved
) -> dict[str, list[int | str]]:
    hidden = resolved.config.get("hidden_size")
    if sentence:
        return {"embedding": ["batch", sentence.width]}
    if labels:
        return {"logits": [*(_TOKENS if task == "token-classification" else ["batch"]), len(labels)]}
    if task == "fill-mask":
        return {"logits": [*_TOKENS, resolved.config.get("vocab_size")]}
    if task == "question-answering":
        return {"start_logits": _TOKENS, "end_logits": _TOKENS}
    if task == "information-extraction":
        return {"start_prob": _TOKENS, "end_prob": _TOKENS}
    return {"last_hidden_state": [*_TOKENS, hidden], **({"pooler_output": ["batch", hidden]} if head else {})}
