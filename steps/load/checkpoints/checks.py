"""Checks that a checkpoint's tensors are complete and fit each other. Its config is checked later."""

from collections import Counter, defaultdict

import numpy as np

from engine import StepError
from steps.common.encoder.store import Contents
from steps.common.encoder.tensors import FIXED_AXES, PARTS, Shapes, part_shapes
from steps.common.encoder.wording import bullets
from steps.load.checkpoints.readers import Arrays


def tensor_faults(contents: Contents, *, has_token_types: bool) -> list[str]:
    """Each missing or misshapen tensor, in the source's own name and layout."""
    known = contents.family.naming.names
    required = {"embeddings", "layers"} | ({"relative_bias"} & known.keys())
    if has_token_types and "token_types" in known:
        required.add("token_types")
    expected: Shapes = {}
    for part in PARTS:
        shapes = part_shapes(part, contents.layers)
        if part in required or shapes.keys() & contents.tensors.keys():
            expected |= shapes
    sizes = _agreed_sizes(contents, expected)
    if "projection.weight" not in expected and sizes.get("embedding") != sizes.get("hidden"):
        if "projection.weight" in known:
            expected |= PARTS["projection"]
        else:
            sizes["embedding"] = sizes.get("hidden", 0)

    faults = []
    for name, axes in expected.items():
        if name not in contents.tensors:
            faults.append(f"{contents.source_name(name)} is missing")
            continue
        shape, wanted = list(contents.tensors[name].shape), [sizes.get(axis, axis) for axis in axes]
        if shape != wanted:
            order = -1 if contents.family.naming.transposed and is_linear(name) else 1
            needed = ", ".join(map(str, wanted[::order]))
            faults.append(f"{contents.source_name(name)} has shape {shape[::order]}, not [{needed}]")
    return faults


def is_linear(name: str) -> bool:
    return name.endswith(".weight") and "norm" not in name


def _agreed_sizes(contents: Contents, expected: Shapes) -> dict[str, int]:
    """Each axis's size, as most tensors have it."""
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    for name, axes in expected.items():
        if (
            name in contents.tensors
            and len(shape := contents.tensors[name].shape) == len(axes)
            and all(shape)
        ):
            for axis, size in zip(axes, shape, strict=True):
                votes[axis][size] += 1
    return {axis: counter.most_common(1)[0][0] for axis, counter in votes.items()} | FIXED_AXES


def check_values(arrays: Arrays, contents: Contents, weights_name: str) -> None:
    if broken := [
        contents.source_name(name) for name, array in arrays.items() if not np.isfinite(array).all()
    ]:
        raise StepError(
            f"{weights_name} has weights that are NaN or infinite:{bullets(broken)}",
            hint="Training diverged, or the file is damaged. Use an earlier checkpoint.",
        )
