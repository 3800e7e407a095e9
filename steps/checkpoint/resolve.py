"""Settle a config against its weights. `patch_config` and `export` both go through `resolve`."""

from engine import StepError
from steps.artifacts import EncoderInfo
from steps.checkpoint.config import LIBRARY_NAMES, Config
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.sizes import settle_heads, settle_sizes
from steps.checkpoint.store import Contents
from steps.checkpoint.tensors import template
from steps.model.encoder import Block
from steps.wording import some


def resolve(checkpoint: OpenCheckpoint) -> EncoderInfo:
    """Fill in what the config lacks, with a note for each value, and refuse what the weights contradict."""
    family, config, contents, note = (
        checkpoint.family,
        checkpoint.config,
        checkpoint.contents,
        checkpoint.note,
    )
    library = LIBRARY_NAMES[contents.library]
    config.refuse_unsupported()
    for key in family.keys:
        config.written(key)  # Refuses a value of the wrong type.
    for key, value in family.defaults.items():
        config.fill(key, value, f"the default in {library}")
    task_id = _settle_task_embedding(config, contents)
    settle_sizes(config, contents)
    heads = [block.attention.heads for block in describe_blocks(checkpoint)]
    _check_optional_tensors(checkpoint)
    if config.get("pad_token_id") is not None:
        _row(config, "pad_token_id", contents, "words")
    if any(str(name).startswith("AutoModel") for name in config.values.get("auto_map") or ()):
        note(f"the code that auto_map names is not run: the model is built as {contents.model_type}")
    for key, reason in config.reasons.items():
        note(f"{config.name} has no {key}; using {config.shown(key)} ({reason})")
    for key, value in family.fixed.items():
        if value is not None and config.written(key) not in (None, value):
            note(f"{config.says(key)}, but {library} ignores that and uses {value}, so this model does too")
    info = encoder_info(config, contents.model_type).model_copy(
        update={
            "heads": heads[0] if len(set(heads)) == 1 else None,
            "type_vocab_size": config.get("type_vocab_size") if "token_types" in contents.tensors else None,
            "task_id": task_id,
        }
    )
    if info.max_length == 0:
        raise StepError(
            f"{config.says('pad_token_id')}, which leaves no row in {contents.source_name('positions')}",
            hint=config.fix("pad_token_id"),
        )
    return info


def describe_blocks(checkpoint: OpenCheckpoint) -> tuple[Block, ...]:
    heads = settle_heads(checkpoint.config, checkpoint.contents)
    return tuple(
        checkpoint.family.block(checkpoint, number, heads[checkpoint.stored_layer(number)])
        for number in range(checkpoint.config.get("num_hidden_layers"))
    )


def _check_optional_tensors(checkpoint: OpenCheckpoint) -> None:
    """A library would make up those that its blocks lack, and drop those that they do not ask for."""
    contents, naming = checkpoint.contents, checkpoint.family.naming
    in_layers = [name for name in contents.tensors if name.startswith("layers.")]
    lacking = [name for name in checkpoint.missing if name not in naming.lacks]
    spare = [name for name in in_layers if template(name) in naming.optional and name not in checkpoint.asked]
    for state, names in (("asks for {}, which the weights lack", lacking), ("has no use for {}", spare)):
        if found := [contents.source_name(name) for name in dict.fromkeys(names)]:
            raise StepError(
                f"{checkpoint.config.name} {state.format(some(found))}",
                hint="Check that the two belong to one model. If they do, patch_config can mend the config.",
            )


def encoder_info(config: Config, model_type: str | None) -> EncoderInfo:
    """What a config alone says of an encoder."""
    family, positions = config.family, config.get("max_position_embeddings")
    pad_id = config.get("pad_token_id")
    first = family.first_position
    if family.positions == "skip_padding":
        first = (family.defaults["pad_token_id"] if pad_id is None else pad_id) + 1
    return EncoderInfo(
        family=model_type,
        layers=config.get("num_hidden_layers"),
        heads=config.get("num_attention_heads"),
        hidden_size=config.get("hidden_size"),
        vocab_size=config.get("vocab_size"),
        type_vocab_size=config.get("type_vocab_size") if "token_types" in family.naming.names else None,
        max_length=positions and max(positions - first, 0),
        pad_id=pad_id,
        task_id=(config.get("task_id") or 0) if config.get("use_task_id") else None,
    )


def _settle_task_embedding(config: Config, contents: Contents) -> int | None:
    """ERNIE 2.0 ships a task embedding that its config never turns on. Turning it on makes another model."""
    present, name = "task_types" in contents.tensors, contents.source_name("task_types")
    if present:
        reason = (
            f"as in {LIBRARY_NAMES[contents.library]}, so {name} stays off and the model has no task input; "
            "to turn it on, which changes the outputs, set use_task_id: true in patch_config"
        )
        config.fill("use_task_id", False, reason)
    if not config.get("use_task_id"):
        return None
    if not present:
        known = "task_types" in contents.naming.names
        raise StepError(
            f"use_task_id is true, but the weights have no task embedding{f' ({name})' if known else ''}",
            hint=f"A random one would spoil the model. {config.fix('use_task_id', 'false')}",
        )
    config.fill("task_id", 0, "the task id that ERNIE's own readers feed")
    return _row(config, "task_id", contents, "task_types")


def _row(config: Config, key: str, contents: Contents, table: str) -> int:
    row, rows = int(config.get(key)), contents.size(table, 0)
    if row >= rows:
        raise StepError(
            f"{config.spelling(key)} is {row}, but {contents.source_name(table)} has rows 0 to {rows - 1}",
            hint=config.fix(key),
        )
    return row
