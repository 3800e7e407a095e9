"""Checks that a checkpoint's tensors are complete and fit each other.

The config is checked against them later, so that `patch_config` can mend it first.
"""

from collections import Counter, defaultdict

import numpy as np

from engine import StepError
from steps.checkpoint.store import Contents
from steps.checkpoint.tensors import FIXED_AXES, PARTS, Shapes, is_linear_weight, template
from steps.sources.checkpoints.readers import Arrays
from steps.sources.checkpoints.source import Source
from steps.wording import bullets


def check_tensors(contents: Contents, source: Source) -> None:
    """Lists each missing, misshapen or foreign tensor, in the source's own name and layout."""
    match, config = source.match, source.config
    faults = [f"{name} is missing" for name in match.missing] or _shape_faults(contents, source)
    faults += [f"{name} is not part of the encoder that {config.name} describes" for name in match.foreign]
    if faults:
        config.refuse_unsupported()  # An option that we lack would explain the strange tensors.
        raise StepError(
            f"{source.name} does not hold the tensors that {source.model_type} needs:{bullets(faults)}",
            hint="No weight is ever made up or left out. Download or save the checkpoint again.",
        )


def check_values(arrays: Arrays, contents: Contents, source: Source) -> None:
    broken = [contents.source_name(name) for name, array in arrays.items() if not np.isfinite(array).all()]
    if broken:
        raise StepError(
            f"{source.name} has weights that are NaN or infinite:{bullets(broken)}",
            hint="Training diverged, or the file is damaged. Use an earlier checkpoint.",
        )


def _shape_faults(contents: Contents, source: Source) -> list[str]:
    naming = contents.naming
    stated_types = source.config.values.get("type_vocab_size")
    expected = _expected(contents, has_token_types=stated_types not in (0, "0"))
    sizes = _agreed_sizes(contents, expected)
    if "projection.weight" not in naming.names:
        sizes["embedding"] = sizes.get("hidden", 0)
    elif sizes.get("embedding") != sizes.get("hidden"):
        expected |= PARTS["projection"]

    faults = []
    for name, axes in expected.items():
        if name not in contents.tensors:
            # Published encoders keep remnants of pre-training. Export refuses them for fill-mask.
            if name not in PARTS["word_head"] and template(name) not in (*naming.switches, *naming.optional):
                faults.append(f"{contents.source_name(name)} is missing")
            continue
        shape, wanted = list(contents.tensors[name].shape), [sizes.get(axis, axis) for axis in axes]
        if shape != wanted:
            order = -1 if naming.transposed and is_linear_weight(name) else 1
            of = f" in part {cut[0] + 1} of {cut[1]}" if (cut := naming.slices.get(template(name))) else ""
            needed = ", ".join(map(str, wanted[::order]))
            faults.append(f"{contents.source_name(name)} has shape {shape[::order]}{of}, not [{needed}]")
    return list(dict.fromkeys(faults))


def _expected(contents: Contents, *, has_token_types: bool) -> Shapes:
    """The parts that the family cannot do without, and those of which some tensor is there."""
    tables = {"relative_bias", "token_types"} if has_token_types else {"relative_bias"}
    required = {"embeddings", "layers", "final_norm"} | (tables & contents.naming.names.keys())
    expected: Shapes = {}
    for part in PARTS:
        shapes = contents.naming.shapes(part, contents.layers)
        if part in required or shapes.keys() & contents.tensors.keys():
            expected |= shapes
    return expected


def _agreed_sizes(contents: Contents, expected: Shapes) -> dict[str, int]:
    """Each axis's size, as most tensors have it."""
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    for name, tensor in contents.tensors.items():
        if name in expected and len(tensor.shape) == len(expected[name]) and all(tensor.shape):
            for axis, size in zip(expected[name], tensor.shape, strict=True):
                votes[axis][size] += 1
    return {axis: counter.most_common(1)[0][0] for axis, counter in votes.items()} | FIXED_AXES
