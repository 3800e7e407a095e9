"""Writes a first recipe for a source, for `engine init`."""

import json
import textwrap
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from engine import Artifact, Json, StepError
from steps.artifacts import Checkpoint, ModelInfo, OnnxModel, Program, Task

if TYPE_CHECKING:
    from steps.sources.encoder.plan import ModelPlan

_NO_TOKENIZER = (
    "the source has no tokenizer files; `engine init --tokenizer` or load's `tokenizer` names them"
)
_SIDES = {"query": ("query",), "document": ("document", "passage", "corpus")}


@dataclass(frozen=True)
class Entry:
    """A step as the recipe lists it."""

    uses: str
    options: Json = field(default_factory=dict)
    comment: str = ""
    left_out: str = ""
    """Why it does not work on this source. It is then written as a comment."""
    links: Json = field(default_factory=dict)
    """Its `id` and `from`."""
    is_released: bool = False


def first_steps(loading: Json, loaded: Artifact, task: Task | None) -> list[Entry]:
    """Those that give an ONNX model."""
    steps = [Entry("load", loading)]
    if isinstance(loaded, Checkpoint):
        comment = "Checks the config against the weights. `set` and `unset` change it."
        steps.append(Entry("patch_config", comment=comment))
    if isinstance(loaded, Checkpoint | Program):
        steps.append(Entry("export", {"task": task} if task else {}))
    return steps


def checkpoint_steps(loading: Json, checkpoint: Checkpoint, task: Task | None) -> list[Entry]:
    """All its steps. What exporting it would give is known without Paddle."""
    from steps.sources.encoder.plan import plan_model

    plan = plan_model(checkpoint.folder, lambda _note: None, task=task)
    steps = [*first_steps(loading, checkpoint, plan.info.task), *later_steps(plan.info, checkpoint)]
    steps = [_sparing(step, plan, checkpoint) if step.uses == "quantize" else step for step in steps]
    return for_each_side(steps, plan.info)


def _sparing(quantize: Entry, plan: "ModelPlan", checkpoint: Checkpoint) -> Entry:
    """Excludes all that comes before unsteady spikes."""
    from steps.quant.spikes import find_unsteady

    try:
        unsteady = find_unsteady(plan.encoder, plan.info, checkpoint.folder / "tokenizer")
    except StepError:  # The build says what is wrong with the tokenizer, and quantize looks again.
        unsteady = None
    if not unsteady:
        return quantize
    cost = "Without `exclude` it is smaller and faster, but a few texts are far from fp32."
    comment = "\n".join([quantize.comment, *textwrap.wrap(f"{unsteady.reason} {cost}", 100)])
    return replace(quantize, options={"exclude": unsteady.exclude}, comment=comment)


def for_each_side(steps: list[Entry], info: ModelInfo) -> list[Entry]:
    """Where the source words queries and documents differently, a model for each."""
    from steps.tasks import task_named

    attach = next((step for step in steps if step.uses == "attach_tokenizer" and not step.left_out), None)
    named = {side: [name for name in names if name in info.prompts] for side, names in _SIDES.items()}
    # sentence-transformers saves an empty `document` beside a `passage`.
    chosen = {
        side: max(names, key=lambda name: bool(info.prompts[name]), default=None)
        for side, names in named.items()
    }
    prompts = {info.prompts[name] if name else info.prompt or "" for name in chosen.values()}
    if info.sides:
        chosen = {side.name: side.name for side in info.sides}
    if attach is None or (len(prompts) == 1 and not info.sides) or not task_named(info.task).embeds:
        return steps
    *shared, validate = (step for step in steps if step is not attach)
    last = next(step.uses for step in reversed(shared) if not step.left_out)
    for side, name in chosen.items():
        options, links = {"prompt_name": name} if name else {}, {"id": f"{side}_text", "from": last}
        shared.append(
            replace(attach, options=options, links=links, comment=f"The {side} model. {attach.comment}")
        )
        shared.append(replace(validate, links={"id": side}, is_released=True))
    return shared


def later_steps(info: ModelInfo, source: Checkpoint | OnnxModel) -> list[Entry]:
    """Those that rewrite an ONNX model, and then `validate`."""
    from steps.samples import takes_pairs
    from steps.text.files import has_tokenizer

    takes_tokens = any(spec.role == "input_ids" for spec in info.inputs)
    reads_text = takes_tokens and has_tokenizer(source.folder / "tokenizer")
    data = ("pairs.tsv" if takes_pairs(info) else "texts.txt") if reads_text else "inputs.npz"
    steps = []
    if takes_tokens:
        steps.append(Entry("fuse_transformer", comment="Fuses every layer, and does no work on padding."))
        steps.append(
            _attach_tokenizer(info.task, takes_pairs(info))
            if reads_text
            else Entry("attach_tokenizer", left_out=_NO_TOKENIZER)
        )
        if info.precision == "fp32":
            steps.append(
                Entry("quantize", comment=f"int8. `calibration: {data}` calibrates on your own data.")
            )
    return [
        *steps,
        Entry("validate", comment=f"Compares it with the source. `data: {data}` uses your own data."),
    ]


def _attach_tokenizer(task: Task | None, pairs: bool) -> Entry:
    from steps.tasks import task_named

    advice = task_named(task).pairs_advice(pairs)
    if task_named(task).finds_spans:
        advice = (
            "`offsets: true` lets the release's Python file give spans, and `stride: 128` reads long texts."
        )
    comment = f"The model then takes strings. `max_length` cuts them shorter.\n{advice}".strip()
    return Entry("attach_tokenizer", {"pairs": True} if pairs else {}, comment)


def recipe_text(name: str, steps: list[Entry], schema: str | None = None) -> str:
    lines = [f"# yaml-language-server: $schema={schema}"] if schema else []
    lines += [
        "# `engine steps NAME` shows each step's options, which go under `with`.",
        "version: 1",
        f"name: {_yaml(name)}",
        "steps:",
        *(f"  {line}" for step in steps for line in _step_lines(step)),
    ]
    if released := [step.links["id"] for step in steps if step.is_released]:
        lines += ["release:", *(f"  {id}: {id}" for id in released)]
    return "\n".join(lines) + "\n"


def _step_lines(step: Entry) -> list[str]:
    lines = [f"- uses: {step.uses}", *(f"  {key}: {value}" for key, value in step.links.items())]
    if step.options:
        options = ", ".join(f"{key}: {_yaml(value)}" for key, value in step.options.items())
        lines.append(f"  with: {{{options}}}")
    if step.left_out:
        return [f"# {line}" for line in [f"Left out: {' '.join(step.left_out.split())}", *lines]]
    return [*(f"# {line}" for line in step.comment.splitlines()), *lines]


def _yaml(value: Any) -> str:
    plain = isinstance(value, str) and value[0].isalpha() and value.replace("-", "").isalnum()
    if plain and value.lower() not in ("null", "true", "false"):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")
