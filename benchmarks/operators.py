"""Where the portable model's time goes, by onnxruntime's profiler."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

from benchmarks import workloads
from benchmarks.tools import NO_TOKENIZER, Subject, Tools
from engine import Table

_KINDS = {
    "products": {"MatMulIntegerToFloat", "Gemm"},
    "attention": {"FusedMatMul", "Softmax"},
    "gelu": {"Gelu"},
    "LayerNorm and sums": {"LayerNormalization", "Add"},
    "smoothing and scaling": {"Mul", "ReduceMax", "Max", "Reciprocal", "QuantizeLinear"},
    "Gather and Reshape": {"Gather", "Reshape"},
}
_PASSES = 3


def measure_profile(tools: Tools, subject: Subject, sentences: list[str]) -> Iterator[Table]:
    model = tools.ours(subject, without=NO_TOKENIZER)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.enable_profiling = True
    options.profile_file_prefix = str(tools.work / "profile")
    rows = []
    for name, batches in workloads.speed_workloads(subject.repository, sentences).items():
        session = onnxruntime.InferenceSession(model.path, options, providers=["CPUExecutionProvider"])
        for batch in batches * _PASSES:
            session.run(None, {value.name: batch[value.name] for value in session.get_inputs()})
        trace = Path(session.end_profiling())
        spent: Counter[str] = Counter()
        for event in json.loads(trace.read_text()):
            if event["name"].endswith("_kernel_time"):
                spent[event["args"]["op_name"]] += event["dur"]
        trace.unlink()
        rows.append(
            [name, *(f"{sum(spent[op] for op in ops) / spent.total():.0%}" for ops in _KINDS.values())]
        )
    yield Table(
        title=f"{subject.name}, portable: share of the time, 2 threads",
        columns=["workload", *_KINDS],
        rows=rows,
    )
