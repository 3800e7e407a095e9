"""A model's section of a release's README.md, written from its entry in the manifest."""

import json

from engine import Json, escape_markdown

LIBRARY_NOTICE = (
    "A library is native code, and runs with your rights. Load it only from a source that you trust."
)
_MOST_LABELS = 30
_READINGS = {
    "single_label_classification": "One label applies: take the softmax of the logits.",
    "multi_label_classification": "Any number of labels may apply: take the sigmoid of each logit.",
    "regression": "It is a regression: the logits are the predicted values.",
}
IN_THE_RELEASE = "# Run this in the release's folder."
_ROUNDINGS = {
    "int8": "Each value is then multiplied by 127 and rounded.",
    "binary": "Only its signs are kept, 8 to a byte: `np.packbits(embedding > 0) - 128`.",
}


def model_card(entry: Json, has_vocabulary: bool, finds_spans: bool) -> str:
    runtime, tokenizer = entry["runtime"], entry["tokenizer"]
    facts = [entry["task"], entry["precision"], entry["layout"] and f"{entry['layout']} layout"]
    oldest = runtime["oldest"] or {}
    needs = [f"{name} {oldest[name]} or later" if name in oldest else name for name in runtime["packages"]]
    lines = ["## `{stem}.onnx`", "", f"{', '.join(filter(None, facts))}. Needs {' and '.join(needs)}."]
    if kernels := runtime.get("kernels"):
        libraries = " or ".join(f"`{name}`" for name in kernels["libraries"].values())
        lines.append(f"It is compiled, and needs the library {libraries}. {kernels['notice']}")
    if tokenizer and tokenizer["stride"] is not None:
        lines.append(
            f"It takes strings, and reads a long one in windows of {tokenizer['max_length']} tokens "
            f"that share {tokenizer['stride']}. `text_index` says which text each row of the outputs is of."
        )
    elif tokenizer:
        lines.append(f"It takes strings, and cuts each row to {tokenizer['max_length']} tokens.")
    is_paired = tokenizer["pairs"] if tokenizer else entry["labels"] or entry["task"] == "reranking"
    place = "the first text of every pair" if is_paired else "every text"
    if side := tokenizer and tokenizer["side"]:
        lines.append(f"Each text is read as a {escape_markdown(side['name'])}.")
    if template := tokenizer and tokenizer["template"]:
        lines.append(
            f"It words each row as {escape_markdown(json.dumps('...'.join(template), ensure_ascii=False))}."
        )
    elif prompt := tokenizer and tokenizer["prompt"]:
        lines.append(f"It puts {escape_markdown(json.dumps(prompt, ensure_ascii=False))} before {place}.")
    if prompt := entry["prompt"]:
        lines.append(f"Put {escape_markdown(json.dumps(prompt, ensure_ascii=False))} before {place}.")
    if pooling := entry["pooling"]:
        length = "has unit length" if entry["normalize"] else "is not normalised"
        lines.append(f"The embedding is pooled by {escape_markdown(' and '.join(pooling))}, and {length}.")
    if rounding := _ROUNDINGS.get(entry["output_precision"]):
        lines.append(rounding)
    if activation := entry["activation"]:
        lines.append(
            f"sentence-transformers applies {escape_markdown(activation)} to the logits; this model does not."
        )
    if overrides := entry["overrides"]:
        lines.append(escape_markdown(f"The recipe overrides the source, with {'; '.join(overrides)}."))
    if license := entry["license"]:
        lines.append(f"The source's licence is {escape_markdown(license)}.")
    if tokenizer:
        lines.append("`{stem}.py` loads it and gives its answers, and needs nothing more but numpy.")
    roles = {spec["role"] for spec in entry["signature"]["outputs"]}
    if tokenizer and finds_spans and not roles >= {"offsets", "input_ids"}:
        lines.append("Those are the bare outputs: for spans, build it with `offsets` and `expose_tokens` on.")
    if has_vocabulary:
        lines.append("The tokenizer's files are in `{stem}.tokenizer/`.")

    lines += ["", "| | Name | Type | Shape |", "|---|---|---|---|"]
    for side in ("input", "output"):
        for spec in entry["signature"][f"{side}s"]:
            cells = (spec["name"], spec["dtype"], ", ".join(map(str, spec["shape"])))
            lines.append(f"| {side} | {' | '.join(map(escape_markdown, cells))} |")
    if labels := entry["labels"]:
        more = (
            f", and {len(labels) - _MOST_LABELS} more in the manifest" if len(labels) > _MOST_LABELS else ""
        )
        lines += ["", f"Labels, in order: {', '.join(map(escape_markdown, labels[:_MOST_LABELS]))}{more}."]
    if reading := _READINGS.get(entry["problem_type"]):
        lines += ["", reading]
    for each in entry["validations"]:
        lines += ["", escape_markdown(f"Validated against {each['reference']}. {each['scope']}")]
    if not entry["validations"]:
        lines += ["", "Not validated: no `validate` step compared this file with a reference."]
    answers = _answers_snippet(entry["signature"]["inputs"]) if tokenizer else []
    return "\n".join([*lines, "", "```python", IN_THE_RELEASE, *answers, *_snippet(entry), "```"])


def _answers_snippet(inputs: list[Json]) -> list[str]:
    """An import would leave a __pycache__ in the release, which a signature does not cover."""
    return [
        "import runpy",
        "",
        'model = runpy.run_path("{stem}.py")["load"]()',
        f"print(model({', '.join(map(_texts, inputs))}))",
        "",
        "# Or its outputs as they are:",
    ]


def _texts(spec: Json) -> str:
    return json.dumps(
        ["It is in Paris.", "Ten."] if spec["role"] == "text_pair" else ["Where is it?", "How many?"]
    )


def _snippet(entry: Json) -> list[str]:
    extensions = "onnxruntime-extensions" in entry["runtime"]["packages"]
    lines = ["import numpy as np", "import onnxruntime"]
    if extensions:
        lines.append("import onnxruntime_extensions")
    lines += ["", "options = onnxruntime.SessionOptions()"]
    if extensions:
        lines.append("options.register_custom_ops_library(onnxruntime_extensions.get_library_path())")
    if kernels := entry["runtime"].get("kernels"):
        lines.append(f'options.register_custom_ops_library("./{[*kernels["libraries"].values()][-1]}")')
    lines.append('session = onnxruntime.InferenceSession("{stem}.onnx", options)')
    inputs = entry["signature"]["inputs"]
    lines.append(
        "inputs = {" + ("" if entry["tokenizer"] else "  # Placeholders: put your own tensors here.")
    )
    lines += [f"    {json.dumps(spec['name'])}: {_example(spec)}," for spec in inputs]
    return [*lines, "}", "outputs = session.run(None, inputs)", "print([output.shape for output in outputs])"]


def _example(spec: Json) -> str:
    if spec["dtype"] == "string":
        return f"np.array({_texts(spec)}, dtype=object)"
    free = {"token_type_ids": "zeros", "task_type_ids": "zeros"}.get(spec["role"], "ones")
    shape = [
        size if isinstance(size, int) else 2 if axis == 0 else 32 for axis, size in enumerate(spec["shape"])
    ]
    return f'np.{free}({shape}, dtype="{spec["dtype"]}")'
