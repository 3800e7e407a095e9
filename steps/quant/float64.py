"""Runs a float32 graph in float64, so that what is measured on it is the same on every CPU.

Float32 results differ between CPUs by about 1e-6, and some of a model's 100,000 channel statistics always
lie that close to a rounding boundary. Float64 results differ by about 1e-14.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.model.tensor import Array, Tensors
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import constant, makes_tensors, operands, upstream
from steps.quant.operators import compute, widened

_FLOATS = (np.float32, np.float64)


class Float64Graph:
    """Computes the `wanted` values node by node, holding only the tensors that are still needed."""

    def __init__(self, model: ir.Model, wanted: Iterable[ir.Value]) -> None:
        self._model = model
        self._wanted = dict.fromkeys(wanted)
        self._nodes = {
            node: list(_tensors_read(node)) for node in upstream(self._wanted) if makes_tensors(node)
        }
        self.float32_nodes: set[ir.Node] = set()
        """Those met so far that have no float64 kernel."""

    def run(self, feeds: Tensors) -> Iterator[tuple[ir.Value, Array]]:
        held = {value: widened(feeds[value.name or ""]) for value in self._model.graph.inputs}
        yield from ((value, array) for value, array in held.items() if value in self._wanted)
        readers = Counter(value for read in self._nodes.values() for value in read)
        for node, read in self._nodes.items():
            arrays = {v: held[v] if (stored := constant(v)) is None else stored for v in read}
            for value, array in self._compute(node, arrays).items():
                held[value] = widened(array)
                if value in self._wanted:
                    yield value, held[value]
            readers.subtract(read)
            held = {value: array for value, array in held.items() if readers[value]}

    def _compute(self, node: ir.Node, arrays: dict[ir.Value, Array]) -> dict[ir.Value, Array]:
        needed = [value for value in node.outputs if value.uses() or value in self._wanted]
        try:
            results = compute(node, [None if value is None else arrays.get(value) for value in node.inputs])
            if results is not None and len(results) > max(value.index() or 0 for value in needed):
                return dict(zip(node.outputs, results, strict=False))
            return self._in_onnxruntime(node, arrays, needed)
        except (ProbeError, IndexError, ValueError) as error:
            raise StepError(
                f'the model cannot run on the calibration inputs: {node.op_type} "{node.name}" says: {error}',
                hint="Give `calibration` an .npz file with inputs that the model takes.",
                option="calibration",
            ) from None

    def _in_onnxruntime(
        self, node: ir.Node, arrays: dict[ir.Value, Array], needed: list[ir.Value]
    ) -> dict[ir.Value, Array]:
        def run(dtype: type[np.floating]) -> dict[ir.Value, Array]:
            typed = {
                value: a.astype(dtype, copy=False) if a.dtype in _FLOATS else a for value, a in arrays.items()
            }
            return Probe(self._model, needed, given=arrays)(typed)

        try:
            return run(np.float64)
        except ProbeError:
            self.float32_nodes.add(node)
            return run(np.float32)


def _tensors_read(node: ir.Node) -> Iterator[ir.Value]:
    """In place of a sequence, the tensors that it is made of: it is built anew for each of its readers."""
    for value in operands(node):
        maker = value.producer()
        yield from _tensors_read(maker) if maker and not makes_tensors(maker) else [value]
