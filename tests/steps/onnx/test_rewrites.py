"""normalize, Probe and to_float16, on graphs small enough to read."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from engine import StepError
from steps.onnx.float16 import to_float16
from steps.onnx.normalize import normalize
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.session import open_session, run_session

X = np.array([[1, 2], [3, -4]], np.float32)


def parsed(body, opset=17, signature="(float[n, 2] x) => (float[n, 2] y)"):
    text = f'<ir_version: 8, opset_import: ["": {opset}]> graph {signature} {{ {body} }}'
    return ir.from_proto(onnx.parser.parse_model(text))


def run(model, **feeds):
    return run_session(open_session(ir.to_proto(model).SerializeToString()), feeds or {"x": X})["y"]


def ops(model):
    return [node.op_type for node in model.graph]


def matrix(name, scale=1):
    return f"{name} = Constant <value = float[2, 2] {{{scale}, 0, 0, {scale}}}> ()"


def test_constants_fold_and_idle_nodes_go():
    model = normalize(
        parsed("""
            zero = Constant <value = float {0}> ()  w = Constant <value = float[2, 2] {1, 2, 3, 4}> ()
            t = Transpose(w)  a = Identity(x)  b = Add(a, zero)  c = Dropout(b)  y = MatMul(c, t)
        """)
    )
    assert ops(model) == ["MatMul"]
    np.testing.assert_array_equal(run(model), X @ [[1, 3], [2, 4]])


def test_what_would_grow_or_depend_on_the_cpu_is_not_folded():
    model = normalize(
        parsed("""
            two = Constant <value = float {2}> ()  size = Constant <value = int64[1] {5000}> ()
            many = Expand(two, size)  total = ReduceSum(many)  l = Log(two)  a = Mul(x, l)  y = Add(a, total)
        """)
    )
    assert {"Expand", "Log"} <= set(ops(model))


def test_the_opset_is_raised_and_the_signature_kept():
    model = normalize(
        parsed("a = Unsqueeze <axes = [0]> (x)  y = Squeeze <axes = [0]> (a)", 11), min_opset=17
    )
    assert (model.opset_imports[""], str(model.graph.outputs[0].shape)) == (17, "[n,2]")
    np.testing.assert_array_equal(run(model), X)


def test_a_probe_runs_from_the_middle_and_into_subgraphs():
    model = parsed("""
        a = Neg(x)  b = Abs(a)  yes = Constant <value = bool {1}> ()
        y = If(yes) <then_branch = t () => (float[n, 2] r) { r = Add(a, b) },
                     else_branch = e () => (float[n, 2] s) { s = Identity(a) }>
    """)
    a, y = model.graph[0].outputs[0], model.graph.outputs[0]
    np.testing.assert_array_equal(Probe(model, [y], given=[a])({a: X})[y], X + abs(X))
    with pytest.raises(ProbeError):
        Probe(model, [y], given=[a])({a: np.array(["text"], object)})


def test_float16_leaves_position_arithmetic_exact():
    model = normalize(
        parsed(
            f"""
            {matrix("w")}  h = MatMul(x, w)  s = Shape(h)  f = Cast <to = 1> (s)
            big = Constant <value = float {{3001}}> ()  odd = Add(f, big)  y = Cast <to = 7> (odd)
        """,
            signature="(float[n, 2] x) => (int64[2] y)",
        )
    )
    to_float16(model, [{"x": X}])
    assert run(model).tolist() == [3003, 3003]


def test_float16_keeps_a_guard_against_dividing_by_zero():
    model = normalize(
        parsed(f"""
            {matrix("w")}  h = MatMul(x, w)  a = Abs(h)
            tiny = Constant <value = float {{1e-12}}> ()  safe = Max(a, tiny)  y = Div(h, safe)
        """)
    )
    assert to_float16(model, [{"x": X}]) == []
    (guard,) = [node.inputs[1].const_value.numpy() for node in model.graph if node.op_type == "Max"]
    assert guard.dtype == np.float16
    assert guard > 0


def test_float16_refuses_an_output_that_cannot_fit():
    def model():
        return normalize(parsed(f"{matrix('w', 30000)}  y = MatMul(x, w)"))

    kept = model()
    assert len(to_float16(kept, [{"x": X}])) == 1
    np.testing.assert_array_equal(run(kept), X * 30000)
    with pytest.raises(StepError, match="too large for float16"):
        to_float16(model(), [{"x": X}], keep_io_types=False)
