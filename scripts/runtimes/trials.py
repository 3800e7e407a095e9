"""Small models that show what a runtime's schemas do not say. To learn one more fact, add a behaviour."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from engine import Json
from steps.model.tensor import Array
from steps.onnx import files
from steps.onnx.builder import CONTRIB
from steps.target_runtime.runtimes import BIAS_BROADCAST, DOMAINS, EXTENSIONS
from steps.target_runtime.uses import read_uses
from tests.checkpoints import HF
from tests.tokenizing import HARD_TEXTS, attach

Trial = tuple[str, dict[str, tuple[str, Any]]]
"""A model in hexadecimal, and each input's type and values."""

_LIMITS = {"ir_version": range(7, 20), "": range(17, 40), "ai.onnx.ml": range(2, 10)}


def limits() -> dict[str, Trial]:
    x = [np.ones(1, np.float32)]
    return {
        f"{limit}={number}": _trial("Neg", x, versions={limit: number})
        for limit, numbers in _LIMITS.items()
        for number in numbers
    }


def highest(outputs: Json) -> Json:
    """What `limits` showed."""
    top = {limit: max(n for n in numbers if outputs[f"{limit}={n}"]) for limit, numbers in _LIMITS.items()}
    return {"ir_version": top["ir_version"], "opsets": {domain: top.get(domain, 1) for domain in DOMAINS}}


def behaviours() -> dict[str, Trial]:
    """Names such as `<operator> <attribute>` and `<operator> <attribute>=<value>` need no more code."""
    random = np.random.default_rng(0)

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    x, bias = normal(2, 3, 32), normal(1, 2, 3, 3)
    trials = {BIAS_BROADCAST: _trial("MultiHeadAttention", [x, x, x, None, None, bias], CONTRIB, num_heads=2)}
    for bits in (2, 8):
        inputs = [x, random.integers(0, 256, (4, 1, 4 * bits), np.uint8), normal(4) / 100]
        trials[f"{CONTRIB}.MatMulNBits bits={bits}"] = _trial(
            "MatMulNBits", inputs, CONTRIB, K=32, N=4, bits=bits, block_size=32
        )
    scales, zeros = np.abs(normal(2, 2)), np.zeros((2, 2), np.uint8)
    for operator, data in ("QuantizeLinear", normal(2, 4)), ("DequantizeLinear", np.ones((2, 4), np.uint8)):
        trials[f"{operator} block_size"] = _trial(
            operator, [data, scales, zeros], versions={"ir_version": 10, "": 21}, block_size=2
        )
    return trials


def tokenizers(folder: Path) -> tuple[dict[str, Trial], dict[str, list[str]]]:
    """A graph of each tokenizer family on the hard texts, and the graphs that use each extension operator."""
    trials, operators = {}, defaultdict(list)
    for name in ("bert-model", "roberta-model", "xlm-roberta-model"):
        path = attach(folder, HF[name], max_length=128).tokenizer_graph_path
        trials[name] = (path.read_bytes().hex(), {"text": ("object", HARD_TEXTS)})
        for use in read_uses(files.load(path)):
            if use.domain == EXTENSIONS:
                operators[use.call].append(name)
    return trials, operators


def _trial(
    operator: str,
    inputs: Sequence[Array | None],
    domain: str = "",
    versions: dict[str, int] | None = None,
    **attributes: Any,
) -> Trial:
    """One node. Its first input is fed, and the others are weights."""
    versions = {"ir_version": 8, "": 17, CONTRIB: 1, **(versions or {})}
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    fed, *weights = (numpy_helper.from_array(a, f"x{i}") for i, a in enumerate(inputs) if a is not None)
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["y"], domain=domain, **attributes)],
        "trial",
        [helper.make_tensor_value_info(fed.name, fed.data_type, fed.dims)],
        [helper.make_empty_tensor_value_info("y")],
        weights,
    )
    ir_version = versions.pop("ir_version")
    opsets = [helper.make_opsetid(*opset) for opset in versions.items()]
    model = helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)
    values = numpy_helper.to_array(fed)
    return model.SerializeToString().hex(), {fed.name: (values.dtype.name, values.tolist())}
