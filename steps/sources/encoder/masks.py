"""Wires in the inputs that only some tasks take."""

from collections.abc import Mapping
from dataclasses import replace

from engine import StepError
from steps.artifacts import Side
from steps.model.encoder import Block, KeyMask, Mask, Masked, Pool, Stage
from steps.tasks.parts.task import Head


def mask_roles(head: Head, sides: list[Side]) -> list[str]:
    stages = (stage for each in head.values() for stage in each if isinstance(stage, Pool | Masked | Mask))
    hides_keys = any(side.filler and not side.filler_is_seen for side in sides)
    return [*dict.fromkeys(stage.counted for stage in stages if stage.counted), *["key_mask"] * hides_keys]


def reading(fed: Mapping[str, str], stage: Stage) -> Stage:
    """A task names an input by its role."""
    return (
        replace(stage, counted=fed[stage.counted])
        if isinstance(stage, Pool | Masked | Mask) and stage.counted
        else stage
    )


def attending(block: Block, key_mask: str | None) -> Block:
    if key_mask is None:
        return block
    if block.attention.window is not None:
        raise StepError(
            "attend_to_expansion_tokens is false, which is not implemented for layers with a window",
            hint="Export with `task: feature-extraction`, and do the rest to the token vectors yourself.",
        )
    return replace(
        block, attention=replace(block.attention, biases=(*block.attention.biases, KeyMask(key_mask)))
    )
