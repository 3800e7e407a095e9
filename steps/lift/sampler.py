"""Inputs to probe a graph with. They follow from the graph alone, so no config can mislead them."""

from collections.abc import Iterator, Mapping

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.model.encoder import Padding
from steps.model.tensor import Array
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import element_type

Sample = dict[ir.Value, Array]

LONGEST_PROBE = 1024
_KEEP_VALUES = {"Cast", "Expand", "Flatten", "Reshape", "Slice", "Squeeze", "Unsqueeze"}


class Sampler:
    """Seeded random inputs. One that indexes a table stays within it; other whole numbers are 0 or 1."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._random = np.random.default_rng(0)
        self.inputs = list(model.graph.inputs)
        self.named = {value.name: value for value in self.inputs}
        for value in self.inputs:
            if value.shape is None or value.dtype in (None, ir.DataType.STRING):
                raise StepError(
                    f'the input "{value.name}" is text, or has no declared shape',
                    hint="fuse_transformer takes a model of numeric tensors with known ranks.",
                )
        self.limits = {value: _table_rows(value) or 2 for value in self.inputs}

    def sizes(self, value: ir.Value, batch: int, sequence: int) -> list[int]:
        """The shape that an input gets. Its fixed axes keep their sizes."""
        declared = enumerate(value.shape or ())
        return [size if isinstance(size, int) else sequence if axis else batch for axis, size in declared]

    def draw(self, grid: tuple[int, ...], favoured: Mapping[ir.Value, list[int]] | None = None) -> Sample:
        """Inputs for (batch, sequence). Half of an input's elements come from its `favoured` values."""
        batch, sequence = grid
        sample = {}
        for value in self.inputs:
            sizes, dtype = self.sizes(value, batch, sequence), element_type(value)
            array: Array = self._random.integers(0, self.limits[value], sizes)
            if dtype.kind == "f" and len(sizes) > 2 and sizes[-1] not in (1, sequence):
                array = self._random.standard_normal(sizes)  # Embeddings or pixels, not a mask.
            elif choices := (favoured or {}).get(value):
                array = np.where(self._random.random(sizes) < 0.5, self._random.choice(choices, sizes), array)
            sample[value] = array.astype(dtype)
        return sample

    def padded(self, sample: Sample, padding: Padding, real: Array) -> Sample:
        """`sample`, with padding exactly where `real` is false."""
        marks = self.named[padding.name]
        array = sample[marks]
        ordinary = np.where(array == padding.marker, (padding.marker + 1) % self.limits[marks], array)
        marked = np.where(real.reshape(array.shape), ordinary, padding.marker)
        return sample | {marks: marked.astype(array.dtype)}

    def patterns(self, tokens: ir.Value, sequence: int) -> Iterator[Array]:
        """Batches of flags for real tokens, whose rows cover each way to pad."""
        batch, sequence = self.sizes(tokens, 6, sequence)[:2]
        place = np.arange(sequence)
        holes, half = place % 3 != 1, sequence // 2
        rows = np.array([holes, place >= 0, place <= half, place == 0, place >= half, place < 0])
        for start in range(0, len(rows), batch):
            yield rows[np.arange(start, start + batch) % len(rows)]

    def longest(self, embedded: ir.Value) -> int:
        """The greatest length, up to LONGEST_PROBE, at which the graph can compute `embedded`."""
        probe = Probe(self._model, [embedded], summary=["Shape"])
        works, fails = 1, LONGEST_PROBE + 1
        while fails - works > 1:
            length = (works + fails) // 2
            # The largest ids are unlikely to be padding, which some models give no position.
            sample = {v: np.full_like(a, self.limits[v] - 1) for v, a in self.draw((1, length)).items()}
            try:
                probe(sample)
                works = length
            except ProbeError:
                fails = length
        return works


def _table_rows(value: ir.Value) -> int | None:
    """The size of the smallest table that `value` indexes."""
    found = []
    for node, index in value.uses():
        table = node.inputs[0]
        if node.op_type == "Gather" and index == 1 and table is not None and table.const_value is not None:
            found.append(int(table.const_value.shape.numpy()[0]))
        elif node.op_type in _KEEP_VALUES and index == 0 and (rows := _table_rows(node.outputs[0])):
            found.append(rows)
    return min(found, default=None)
