"""From a checkpoint and export's options to the description of a model. It reads no weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from engine import StepError, did_you_mean
from steps.artifacts import EncoderInfo, ModelInfo, Task, TensorSpec
from steps.checkpoint.config import Config
from steps.checkpoint.embeddings import describe_embeddings, positions_of
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.resolve import describe_blocks, resolve
from steps.checkpoint.store import Contents, read_config, read_contents
from steps.families import families
from steps.model.encoder import (
    FIRST_TOKEN,
    Encoder,
    Output,
    Padding,
)
from steps.model.roles import TokenRole
from steps.sources.correspondence import Correspondence
from steps.sources.encoder import heads
from steps.sources.encoder.masks import attending, mask_roles, reading
from steps.sources.encoder.sentence_facts import sentence_facts
from steps.tasks import task_named
from steps.tasks.parts.task import HeadOptions


@dataclass(frozen=True)
class ModelPlan:
    info: ModelInfo
    encoder: Encoder


def open_checkpoint(
    folder: Path, note: Callable[[str], None], config: Config | None = None
) -> OpenCheckpoint:
    contents = read_contents(folder)
    family = families()[contents.library, contents.model_type]
    return OpenCheckpoint(
        folder, contents, family, config or Config(read_config(folder), family, contents.config_name), note
    )


def plan_model(
    folder: Path,
    note: Callable[[str], None],
    *,
    task: Task | None = None,
    inputs: Sequence[str] | None = None,
    renamed: Mapping[str, str] | None = None,
    config: Config | None = None,
    **head_options: Any,
) -> ModelPlan:
    """Inputs and outputs are named by their roles, unless `renamed` has other names for them."""
    checkpoint, renamed = open_checkpoint(folder, note, config), renamed or {}
    config, contents = checkpoint.config, checkpoint.contents
    info = resolve(checkpoint)
    heads.check_labels(checkpoint)
    name = heads.choose_task(task, checkpoint)
    if task is None:
        note(f"no task was given; exporting the checkpoint as {name}")
    chosen = task_named(name)
    option = next((key for key, value in head_options.items() if value is not None), None)
    if option and not chosen.reads_modules:
        raise StepError(
            f"{option} applies to sentence embeddings, but the task is {name}",
            hint="Add `task: sentence-embedding`, or remove it.",
            option=option,
        )
    head = chosen.head(checkpoint, HeadOptions(**head_options))
    labels = heads.labels(head, checkpoint) if chosen.has_labels else None
    if labels and not config.get("id2label"):
        note(f"{config.name} names no labels; using LABEL_0 and so on (patch_config can set id2label)")

    sides = chosen.sides(checkpoint)
    roles = (*_input_names(inputs, info, contents), *mask_roles(head, sides))
    fed = {role: renamed.get(role, role) for role in roles}
    checkpoint.positions = positions_of(checkpoint, fed)
    mask, pad_id = fed.get("attention_mask"), config.get("pad_token_id")
    if not mask and pad_id is None:
        message = f"inputs lacks attention_mask, and {config.name} has no pad_token_id to tell padding by"
        raise StepError(message, hint=f"Add it to inputs. Or: {config.fix('pad_token_id')}", option="inputs")
    encoder = Encoder(
        tokens=fed["input_ids"],
        padding=Padding(mask, 0) if mask else Padding(fed["input_ids"], pad_id),
        embeddings=describe_embeddings(checkpoint, fed, info.task_id),
        blocks=tuple(attending(block, fed.get("key_mask")) for block in describe_blocks(checkpoint)),
        final_norm=checkpoint.norm("final_norm") if checkpoint.has("final_norm.weight") else None,
        head=tuple(
            Output(renamed.get(role, role), tuple(reading(fed, stage) for stage in stages))
            for role, stages in head.items()
        ),
    )
    model = ModelInfo(
        step="export",
        inputs=[
            TensorSpec(name=fed[role], dtype="int64", shape=["batch", "sequence"], role=role) for role in fed
        ],
        outputs=[
            TensorSpec(name=output.name, dtype=output.dtype, shape=encoder.shape_of(output), role=role)
            for role, output in zip(head, encoder.head, strict=True)
        ],
        task=name,
        labels=labels,
        problem_type=config.get("problem_type") if chosen.has_problem_type else None,
        sides=sides,
        **sentence_facts(contents, name, head),
        encoder=info,
    )
    return ModelPlan(model, keeping(encoder, [output.name for output in encoder.head]))


def keeping(encoder: Encoder, outputs: Sequence[str]) -> Encoder:
    """With those outputs alone, in that order."""
    head = tuple(output for name in outputs for output in encoder.head if output.name == name)
    return replace(
        encoder, head=head, first_token_only=all(each.stages[:1] == (FIRST_TOKEN,) for each in head)
    )


def describe_source(folder: Path, source: Correspondence) -> Encoder:
    """The description that export made of this checkpoint, under the exported model's names."""
    encoder = plan_model(folder, lambda _: None, **source.plan, renamed=source.renamed).encoder
    return keeping(encoder, [source.renamed.get(name, name) for name in source.outputs or ()])


def _input_names(wanted: Sequence[str] | None, info: EncoderInfo, contents: Contents) -> Sequence[str]:
    types = info.type_vocab_size or 0
    if wanted is None:
        return ["input_ids", "attention_mask", *(["token_type_ids"] if types > 1 else [])]

    def refuse(message: str, hint: str) -> StepError:
        return StepError(message, hint=hint, option="inputs")

    for name in wanted:
        if name not in get_args(TokenRole):
            raise refuse(f'an encoder has no input "{name}"', did_you_mean(name, get_args(TokenRole)))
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
    if "task_type_ids" in wanted and info.task_id is None:
        raise refuse(
            "inputs has task_type_ids, but the task embedding is off (use_task_id is not true)",
            "Either remove task_type_ids from inputs, which keeps the model as it was published, or turn the "
            "embedding on with `set: {use_task_id: true}` in a patch_config step, which changes its outputs.",
        )
    return wanted
