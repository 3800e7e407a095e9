"""Runs in the old environment, as an application would. It reads paths and feeds as JSON, and answers so."""

import json
import sys

import numpy as np
import onnxruntime
import onnxruntime_extensions

answer = {
    "onnxruntime": onnxruntime.__version__,
    "onnxruntime-extensions": onnxruntime_extensions.__version__,
}
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
answer["runs"] = []
for path, feeds in json.load(sys.stdin):
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        outputs = session.run(None, {name: np.array(*array) for name, array in feeds.items()})
        answer["runs"].append([output.tolist() for output in outputs])
    except Exception as error:
        answer["runs"].append(str(error))
json.dump(answer, sys.stdout)
