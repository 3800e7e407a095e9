"""Holds one model and runs it on request, so that runtimes from different environments can take turns.

Usage: runner.py onnxruntime|openvino MODEL THREADS [LIBRARY]. It prints the seconds that loading took. Each
line of input is then a JSON request: `feeds` names a pickled list of batches, and `save`, if given, a
file for their first outputs. The answer is the seconds.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

Run = Callable[[dict[str, Any]], Any]


def open_onnxruntime(path: str, threads: int, *libraries: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    for library in libraries:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return lambda batch: session.run(None, {name: batch[name] for name in names})[0]


def open_openvino(path: str, threads: int, *_libraries: str) -> Run:
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    model = openvino.Core().compile_model(path, "CPU", settings)
    request = model.create_infer_request()
    names = [value.any_name for value in model.inputs]
    return lambda batch: request.infer({name: batch[name] for name in names})[0]


def main(runtime: str, path: str, threads: str, *libraries: str) -> None:
    import_module(runtime)
    start = time.perf_counter()
    run = {"onnxruntime": open_onnxruntime, "openvino": open_openvino}[runtime](
        path, int(threads), *libraries
    )
    print(time.perf_counter() - start, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        batches = pickle.loads(Path(request["feeds"]).read_bytes())
        start = time.perf_counter()
        outputs = [run(batch) for batch in batches]
        seconds = time.perf_counter() - start
        if request.get("save"):
            Path(request["save"]).write_bytes(pickle.dumps(outputs))
        print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
