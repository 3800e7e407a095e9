"""Turns tokens into the tensors that a model's core takes."""

from typing import get_args

import numpy as np

from engine import StepError
from steps.artifacts import ModelInfo, TensorSpec
from steps.families import families
from steps.model.roles import InputRole, MaskRole
from steps.model.tensor import Tensors
from steps.text.source import SourceTokenizer, Tokens

ROLES: tuple[str, ...] = get_args(InputRole)
_DESCRIBED_IN = "export, or in load for an ONNX file"


def token_feeds(info: ModelInfo, tokens: Tokens) -> Tensors:
    """Each of the core's inputs, by its role, dtype and rank. A fixed sequence axis is padded to its size."""
    check_token_inputs(info)
    ids, mask, type_ids = tokens.ids, tokens.mask, tokens.type_ids
    masks = dict.fromkeys(get_args(MaskRole), mask) | tokens.masks
    if (length := fixed_length(info)) and length > ids.shape[1]:
        widths = ((0, 0), (0, length - ids.shape[1]))
        ids = np.pad(ids, widths, constant_values=tokens.pad_id)
        mask, type_ids = np.pad(mask, widths), np.pad(type_ids, widths)
        masks = {role: np.pad(each, widths) for role, each in masks.items()}
    first, padding = position_numbering(info)
    by_role = {
        **masks,
        "input_ids": ids,
        "attention_mask": mask,
        "token_type_ids": type_ids * tokens.feeds_types,
        "position_ids": np.where(mask, first + np.arange(ids.shape[1]), padding),
        "task_type_ids": np.full_like(ids, info.encoder.task_id or 0),
    }
    return {
        spec.name: by_role[role_of(spec)].astype(spec.dtype).reshape(ids.shape + (1,) * (len(spec.shape) - 2))
        for spec in info.inputs
    }


def role_of(spec: TensorSpec) -> str:
    return spec.role or spec.name


def position_numbering(info: ModelInfo) -> tuple[int, int]:
    """The position id of the first token, and that of padding."""
    named = [family for (_, name), family in families().items() if name == info.encoder.family]
    if all(family.positions != "skip_padding" for family in named):
        return 0, 0
    pad_id = 1 if info.encoder.pad_id is None else info.encoder.pad_id
    return pad_id + 1, pad_id


def fixed_length(info: ModelInfo) -> int | None:
    """The one sequence length that the core takes, if it takes only one."""
    sizes = [spec.shape[1] for spec in info.inputs if len(spec.shape) > 1]
    return next((size for size in sizes if isinstance(size, int)), None)


def length_limits(info: ModelInfo, source: SourceTokenizer | None = None) -> dict[str, int]:
    """The most tokens that the core takes and that `source` is meant for, by who says so."""
    limits = {
        "the model's range of positions": info.encoder.max_length,
        "the model's fixed sequence axis": fixed_length(info),
    }
    if source:
        limits["model_max_length in tokenizer_config.json"] = source.model_max_length
    return {origin: limit for origin, limit in limits.items() if limit}


def check_token_inputs(info: ModelInfo) -> None:
    """Refuse a core that takes anything that cannot be made from tokens."""
    for spec in info.inputs:
        if role_of(spec) not in ROLES:
            raise StepError(
                f'the model\'s input "{spec.name}" is not known to be one that a tokenizer makes',
                hint=f"If it is one of {', '.join(ROLES)}, say so with `roles` in {_DESCRIBED_IN}.",
            )
        if len(spec.shape) < 2 or spec.shape[2:] not in ([], [1]):
            raise StepError(
                f'the model\'s input "{spec.name}" has the shape {spec.shape}',
                hint="A tokenizer makes [batch, sequence] or [batch, sequence, 1]. Export the model so.",
            )
    if "input_ids" not in map(role_of, info.inputs):
        raise StepError(
            "none of the model's inputs is known to take token ids",
            hint=f"Say which does with `roles` in {_DESCRIBED_IN}.",
        )
