"""An Olive workflow, as a recipe."""

import re
from typing import Any

from engine import Json, StepError
from steps.commands.olive.model import SOURCE_VARIABLE, Places, read_model
from steps.commands.olive.passes import FUSION, FUSION_KEYS, Pass, read_pass
from steps.commands.olive.section import Left, Section

_ORDER = ("export", "fuse_transformer", "quantize")
_GATES = "validate compares with the source; `data`, `max_drop` and `max_latency_ms` set its goals"
_MACHINES = "builds run on this machine, or on a cluster with --scheduler"
_REASONS = {
    **dict.fromkeys(("evaluators", "evaluator", "evaluate_input_model"), _GATES),
    **dict.fromkeys(("systems", "host", "target"), _MACHINES),
    **dict.fromkeys(
        ("cache_dir", "cache_config", "clean_cache"), "`engine run` takes --cache-dir and --force"
    ),
    **dict.fromkeys(("search_strategy", "auto_optimizer_config"), "a recipe does not search; see `matrix`"),
    **dict.fromkeys(("output_dir", "packaging_config"), "`engine run --out` says where the release goes"),
    "data_configs": "give quantize's `calibration` and validate's `data` a file of texts",
}


def read_workflow(config: Any, places: Places, source: str | None) -> tuple[Json, Left]:
    """The recipe, and what it leaves out."""
    left: Left = {}
    workflow = Section(_as_workflow(config), "", left)
    engine = workflow.section("engine")
    loading, exporting = read_model(workflow.section("input_model"), places, source)
    passes = _passes(workflow.section("passes"), _targets_gpu(workflow, engine))
    flows = [_runnable(flow, passes, exporting is not None, left) for flow in _flows(workflow, list(passes))]

    recipe: Json = {"version": 1}
    if name := workflow.text("output_name") or engine.text("output_name") or workflow.text("workflow_id"):
        recipe["name"] = _file_name(name)
    if loading["source"] == SOURCE_VARIABLE:
        recipe["vars"] = {"source": None}
    for section in (workflow, engine):
        section.close(_REASONS)
    return recipe | _steps(loading, exporting, flows), left


def _as_workflow(config: Any) -> Any:
    """A bare section becomes a workflow of that one pass."""
    if not isinstance(config, dict) or "passes" in config or "input_model" in config:
        return config
    name = next((key for key in config if re.fullmatch("transformers?_optimization", key)), None)
    section = config[name] if name else config
    if isinstance(section, dict) and (
        name or section.get("type") == FUSION or set(section) & set(FUSION_KEYS)
    ):
        others = {key: value for key, value in config.items() if name and key != name}
        return {**others, "passes": {name or "transformer_optimization": {"type": FUSION, **section}}}
    raise StepError(
        "this is not an Olive config",
        hint="Expected input_model and passes, or a transformer_optimization section.",
    )


def _targets_gpu(workflow: Section, engine: Section) -> bool:
    """Olive turns use_gpu on by default where the target is a GPU."""
    target = workflow.keys.get("target") or engine.keys.get("target") or {}
    systems = workflow.keys.get("systems")
    if isinstance(target, str):
        target = systems.get(target, {}) if isinstance(systems, dict) else {}
    accelerators = Section(target, "target", {}).take("accelerators")
    first = accelerators[0] if isinstance(accelerators, list) and accelerators else {}
    accelerator = first if isinstance(first, dict) else {"device": first}
    providers = accelerator.get("execution_providers") or engine.keys.get("execution_providers")
    if isinstance(providers, list) and providers:
        return bool(re.search("CUDA|Tensorrt|TensorRT|Dml|ROCM|MIGraphX", str(providers[0])))
    return str(accelerator.get("device")).lower() == "gpu"


def _passes(section: Section, on_gpu: bool) -> dict[str, Pass | None]:
    passes = {}
    for name, content in section.keys.items():
        if isinstance(content, list) and content:
            content, *alternatives = content
            for index in range(len(alternatives)):
                section.leave(f"{name}[{index + 1}]", "a recipe does not search; the first choice is used")
        passes[name] = read_pass(Section(content, section.path_of(name), section.left), on_gpu)
    return passes


def _flows(workflow: Section, names: list[str]) -> list[list[str]]:
    flows = workflow.take("pass_flows") or [names]
    if not isinstance(flows, list) or not all(isinstance(flow, list) for flow in flows):
        raise StepError("pass_flows must be a list of lists of pass names")
    if unknown := [name for flow in flows for name in flow if name not in names]:
        raise StepError(f'pass_flows names "{unknown[0]}", which is not among the passes')
    for name in names:
        if not any(name in flow for flow in flows):
            workflow.leave(f"passes.{name}", "no pass flow uses it")
    return flows


def _runnable(flow: list[str], passes: dict[str, Pass | None], exports: bool, left: Left) -> dict[str, Pass]:
    """A flow's passes in the order that steps need, without those that cannot follow the others."""
    known = [(name, found) for name in flow if (found := passes[name])]
    ordered = sorted(known, key=lambda pair: _ORDER.index(pair[1].uses))
    if ordered != known:
        left["the order of the passes"] = f"steps run as {', then '.join(_ORDER)}"
    kept: dict[str, Pass] = {}
    for name, found in ordered:
        if found.uses == "export" and not exports:
            left[f"passes.{name}"] = "the model is an ONNX file already"
        elif any(other.uses == found.uses for other in kept.values()):
            left[f"passes.{name}"] = f"a model goes through {found.uses} once"
        elif found.uses == "quantize" and any(other.options.get("float16") for other in kept.values()):
            left[f"passes.{name}"] = "a float16 model is not quantized again"
        else:
            kept[name] = found
    return kept


def _steps(loading: Json, exporting: Json | None, flows: list[dict[str, Pass]]) -> Json:
    """Each flow ends in `validate`. Flows that start alike share those steps."""
    steps: list[Json] = [{"uses": "load", "with": loading}]
    ids: dict[tuple[str, ...], str] = {(): "load"}
    release = {}
    for flow in flows:
        chain = list(flow.items())
        if exporting is not None:
            name, found = chain.pop(0) if chain and chain[0][1].uses == "export" else ("", Pass("export", {}))
            chain.insert(0, (name, Pass("export", exporting | found.options)))
        path: tuple[str, ...] = ()
        for name, found in (*chain, ("", Pass("validate", {}))):
            before, path = ids[path], (*path, f"{found.uses} {name}")
            if path in ids:
                continue
            count = sum(step["uses"] == found.uses for step in steps)
            step: Json = {"uses": found.uses}
            if count:
                step["id"] = f"{found.uses}_{count + 1}"
            if before != list(ids.values())[-1]:
                step["from"] = before
            steps.append(step | ({"with": found.options} if found.options else {}))
            ids[path] = step.get("id", found.uses)
        release[_file_name("-".join(flow))] = ids[path]
    return {"steps": steps} | ({"release": release} if len(release) > 1 else {})


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)[-100:].strip("-.") or "model"
