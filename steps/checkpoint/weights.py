"""The arrays that a planned model needs, one at a time, with all that is constant already worked out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import safe_open

from steps.checkpoint.plan import ModelPlan
from steps.checkpoint.store import WEIGHTS_FILE, Contents
from steps.checkpoint.tensors import part_shapes

FARTHEST = 128
"""MPNet's position bias is the same for all distances from this one on."""


def model_weights(folder: Path, contents: Contents, plan: ModelPlan) -> Iterator[tuple[str, NDArray[Any]]]:
    with safe_open(folder / WEIGHTS_FILE, "numpy", backend="pread") as file:
        stored = file.get_tensor

        words = stored("words")
        if contents.family.zero_pad_row and words[plan.arithmetic.pad_id].any():
            if plan.task == "fill-mask" and "decoder" not in plan.head:
                yield "decoder", words.copy()
            # Paddle's `padding_idx` would do this in the graph, with a mask as large as the table.
            words[plan.arithmetic.pad_id] = 0
        yield "words", words
        del words

        # A table whose ids are not an input adds the same row to every token, so that joins the positions.
        fed = {spec.name for spec in plan.inputs}
        positions = stored("positions")
        for table, ids, row in (
            ("token_types", "token_type_ids", 0),
            ("task_types", "task_type_ids", plan.arithmetic.task_id),
        ):
            if ids in fed:
                yield table, stored(table)
            elif table in contents.tensors and row is not None:
                positions = positions + stored(table)[row]
        yield "positions", positions

        if "relative_bias" in contents.tensors:
            buckets = [relative_bucket(distance) for distance in range(-FARTHEST, FARTHEST + 1)]
            yield "bias_by_distance", stored("relative_bias")[buckets]

        parts = ["embeddings", "projection", "layers", *plan.head]
        names = [name for part in parts for name in part_shapes(part, contents.layers)]
        if plan.sentence:
            names += [name for name in contents.tensors if name.startswith("dense.")]
        for name in names:
            if name in contents.tensors and name not in ("words", "positions"):
                yield name, stored(name)


def relative_bucket(distance: int) -> int:
    """MPNet's bucket for a key that lies `distance` after the query: exact up to 8, then two per doubling."""
    far = abs(distance)
    bucket = far if far < 8 else min(7 + (far * far // 64).bit_length(), 15)
    return bucket + (16 if distance > 0 else 0)
