"""Writes a first recipe for a source, for `engine init`."""

import json
from collections.abc import Mapping
from typing import Any

from engine import Artifact, Json
from steps.artifacts import Checkpoint, ModelInfo, OnnxModel, Program, Task

Steps = list[tuple[str, Json, str]]
"""Each step's name, options and comment."""


def first_steps(loading: Json, loaded: Artifact, task: Task | None, prompt: str | None = None) -> Steps:
    """Those that give an ONNX model."""
    steps: Steps = [("load", loading, "")]
    if isinstance(loaded, Checkpoint):
        steps.append(
            ("patch_config", {}, "Checks the config against the weights. `set` and `unset` change it.")
        )
    if isinstance(loaded, Checkpoint | Program):
        options: Json = {"task": task} if task else {}
        if prompt:
            options["prompt_by_caller"] = True
        steps.append(("export", options, f"Put {prompt!r} before every text." if prompt else ""))
    return steps


def checkpoint_steps(loading: Json, checkpoint: Checkpoint, task: Task | None) -> Steps:
    """All its steps. What exporting it would give is known without Paddle."""
    from steps.common.encoder.plan import plan_model

    plan = plan_model(checkpoint.folder, lambda _note: None, task=task)
    info = ModelInfo(
        step="export",
        **{part: getattr(plan, part) for part in ("inputs", "outputs", "task", "labels", "encoder")},
    )
    prompt = plan.sentence.prompt if plan.sentence else None
    return [*first_steps(loading, checkpoint, plan.task, prompt), *later_steps(info, checkpoint)]


def later_steps(info: ModelInfo, source: Checkpoint | OnnxModel) -> Steps:
    from steps.common.samples import takes_pairs
    from steps.common.tokenizer.files import has_tokenizer

    steps: Steps = []
    if any(spec.role == "input_ids" for spec in info.inputs):
        steps.append(("fuse_transformer", {}, "Fuses every layer, and does no work on padding."))
        if has_tokenizer(source.folder / "tokenizer"):
            options = {"pairs": True} if takes_pairs(info) else {}
            steps.append(
                ("attach_tokenizer", options, "The model then takes strings. `max_length` cuts them shorter.")
            )
        if info.precision == "fp32":
            steps.append(("quantize", {}, "int8. `calibration: texts.txt` calibrates on your own texts."))
    return [*steps, ("validate", {}, "Compares it with the source. `data: texts.txt` uses your own texts.")]


def recipe_text(name: str, steps: Steps, left_out: Mapping[str, str], schema: str | None = None) -> str:
    """`left_out` maps steps that are written as comments to the reason."""
    lines = [f"# yaml-language-server: $schema={schema}"] if schema else []
    lines += [
        "# `engine steps NAME` shows each step's options.",
        "version: 1",
        f"name: {_yaml(name)}",
        "steps:",
    ]
    for uses, options, comment in steps:
        entry = [f"- uses: {uses}"]
        if options:
            entry.append(
                f"  with: {{{', '.join(f'{key}: {_yaml(value)}' for key, value in options.items())}}}"
            )
        if uses in left_out:
            comment, entry = f"Left out: {' '.join(left_out[uses].split())}", [f"# {line}" for line in entry]
        lines += [f"  {line}" for line in [*([f"# {comment}"] if comment else []), *entry]]
    return "\n".join(lines) + "\n"


def _yaml(value: Any) -> str:
    plain = isinstance(value, str) and value[0].isalpha() and value.replace("-", "").isalnum()
    if plain and value.lower() not in ("null", "true", "false"):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")
