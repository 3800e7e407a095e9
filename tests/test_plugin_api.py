"""What was written in Python for an earlier version still runs."""

import inspect
import json
import pkgutil
import shutil
import subprocess
import sys

import onnx
import pytest
import yaml

from engine.registry.code import code_files
from tests.checkpoints import HF
from tests.project import ROOT
from tests.public_names import describe

FROZEN = ROOT / "tests/fixtures/version1/plugin"
NAMES = json.loads((FROZEN / "names.json").read_text())


def breaks(then, now):
    """Later versions may add members, and optional arguments that move no other."""
    old, new = then.get("arguments", []), now.get("arguments", [])
    positions = [[name for name, kind, _ in side if kind.startswith("POSITIONAL")] for side in (old, new)]
    if positions[1][: len(positions[0])] != positions[0]:
        yield "the order of its arguments"
    for name, kind, need in old:
        if [name, kind, need] not in new and [name, kind, "optional"] not in new:
            yield f"argument {name}"
    yield from (f"new argument {item[0]}" for item in new if item[2] == "required" and item not in old)
    for name, member in then.get("members", {}).items():
        if name in now.get("members", {}):
            yield from (f"{name}: {fault}" for fault in breaks(member, now["members"][name]))
        else:
            yield name


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_is_used_as_it_was(name):
    assert list(breaks(NAMES[name], describe(pkgutil.resolve_name(name)))) == []


def stamped(project, recipe):
    shutil.copy(FROZEN / "stamp.py", project.folder)
    ran = project.run(project.write("stamped.yaml", recipe))
    assert ran.steps["stamp"]["summary"] == "owned by search"
    model = onnx.load(project / "dist/stamped/model.onnx")
    assert {entry.key: entry.value for entry in model.metadata_props}["team"] == "search"
    return ran, {node.op_type for node in model.graph.node}


@pytest.fixture
def recipe():
    text, source = (FROZEN / "stamped.yaml").read_text(), "hf:sentence-transformers/all-MiniLM-L6-v2"
    return text.replace(source, str(HF["sentence-dense"]))


def test_the_first_manuals_plugin_runs_in_its_recipe(project, recipe):
    ran, _ = stamped(project, recipe)
    assert list(ran.steps) == ["load", "patch_config", "export", "stamp"]


def test_the_first_manuals_plugin_runs_between_fusing_and_quantizing(project, recipe):
    document = yaml.safe_load(recipe)
    document["steps"].insert(-1, {"uses": "fuse_transformer"})
    document["steps"] += [{"uses": "quantize"}, {"uses": "validate", "with": {"min_cosine": 0.9}}]
    ran, operators = stamped(project, yaml.safe_dump(document))
    assert ran.steps["validate"]["gates"]
    released = json.loads(project.released("stamped", "manifest.json"))["models"]["model"]
    assert (released["layout"], released["precision"]) == ("packed", "int8")
    assert any("Integer" in name for name in operators)


def test_the_kinds_load_no_model_library_and_the_functions_are_in_the_key():
    code = (
        "import sys; from steps.api import OnnxModel; "
        "print(*{'numpy', 'onnx', 'onnx_ir'} & set(sys.modules)); "
        "from steps.api import *; print(derive.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\nderive\n"
    assert inspect.getfile(pkgutil.resolve_name("steps.api:derive")) in map(
        str, code_files("steps.api").values()
    )
