"""Runs beside one release of onnxruntime: reads trials as JSON, and prints their outputs and its operators.

Its arguments are libraries of custom operators.
"""

import json
import sys
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native


def attempt(model: str, feeds: dict[str, tuple[str, Any]]) -> list[float] | None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for library in sys.argv[1:]:
        options.register_custom_ops_library(library)
    arrays = {name: np.array(values, dtype) for name, (dtype, values) in feeds.items()}
    try:
        session = onnxruntime.InferenceSession(bytes.fromhex(model), options, ["CPUExecutionProvider"])
        return [number for output in session.run(None, arrays) for number in output.ravel().tolist()]
    except Exception:  # Its errors share no other base class.
        return None


schemas = [
    {
        "domain": schema.domain,
        "name": schema.name,
        "since": schema.since_version,
        "attributes": {name: each._default_value.hex() for name, each in schema.attributes.items()},
        "inputs": [(each.typeStr, each.option.name) for each in schema.inputs],
        "outputs": [(each.typeStr, each.option.name) for each in schema.outputs],
        "types": {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints},
    }
    for schema in native.get_all_operator_schema()
]
kernels = [
    {
        "domain": each.domain,
        "name": each.op_name,
        "opsets": each.version_range,
        "types": each.type_constraints,
    }
    for each in native.get_all_opkernel_def()
    if each.provider == "CPUExecutionProvider"
]
outputs = {name: attempt(*trial) for name, trial in json.load(sys.stdin).items()}
json.dump({"schemas": schemas, "kernels": kernels, "outputs": outputs}, sys.stdout)
