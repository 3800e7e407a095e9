"""Runs part of a graph, to learn what it computes."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import onnx
import onnx_ir as ir
import onnxruntime
from onnx import helper

from steps.model.tensor import Array
from steps.onnx.session import RUNTIME_ERRORS
from steps.onnx.values import operands, upstream

Feeds = Mapping[ir.Value, Array]

# Larger initializers are fed like inputs: onnxruntime then copies no weights, and starts in milliseconds.
_LARGEST_EMBEDDED = 1024
_FATAL = 4


class ProbeError(Exception):
    """onnxruntime refused the graph or its inputs."""


class Probe:
    """Computes `outputs` from the graph's inputs, and from `given` values in place of their producers.

    Each output first goes through the one-input operators that `summary` names, such as Shape.
    Later changes to the graph do not reach a probe.
    """

    def __init__(
        self,
        model: ir.Model,
        outputs: Iterable[ir.Value],
        *,
        given: Collection[ir.Value] = (),
        summary: Sequence[str] = ("Identity",),
    ) -> None:
        self._outputs = list(dict.fromkeys(outputs))
        nodes = upstream(self._outputs, stop=given)
        graph = onnx.GraphProto(name="probe", node=[ir.serde.serialize_node(node) for node in nodes])
        for index, value in enumerate(self._outputs):
            name = value.name or ""
            for op_type in summary:
                graph.node.append(helper.make_node(op_type, [name], [name := f"probed/{index}/{op_type}"]))
            graph.output.add(name=name)

        self._inputs: dict[ir.Value, str] = {}
        self._weights: dict[str, Array] = {}
        for value in dict.fromkeys([*(read for node in nodes for read in operands(node)), *self._outputs]):
            name, tensor = value.name or "", value.const_value
            if value in given or value.is_graph_input():
                self._inputs[value] = name
            elif tensor is not None and tensor.size > _LARGEST_EMBEDDED:
                self._weights[name] = tensor.numpy()
            elif tensor is not None:
                graph.initializer.append(onnx.numpy_helper.from_array(tensor.numpy(), name))
        opsets = [helper.make_opsetid(*opset) for opset in model.opset_imports.items()]
        self._proto = helper.make_model(graph, opset_imports=opsets, ir_version=max(model.ir_version, 4))
        self._proto.functions.extend(map(ir.serde.serialize_function, model.functions.values()))
        self._session: onnxruntime.InferenceSession | None = None

    def __call__(self, feeds: Feeds) -> dict[ir.Value, Array]:
        if not self._outputs:
            return {}
        arrays = self._weights | {name: feeds[value] for value, name in self._inputs.items()}
        try:
            self._session = self._session or self._open(arrays)
            return dict(zip(self._outputs, self._session.run(None, arrays), strict=True))
        except RUNTIME_ERRORS as error:
            raise ProbeError(str(error)) from None

    def _open(self, arrays: Mapping[str, Array]) -> onnxruntime.InferenceSession:
        del self._proto.graph.input[:]
        for name, array in arrays.items():
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            self._proto.graph.input.append(helper.make_tensor_value_info(name, element, None))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL
        return onnxruntime.InferenceSession(
            self._proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
