"""What a runtime lacks, and versions that cannot be declared."""

import numpy as np
import onnx
import pytest

from engine import StepError
from engine.testing import run_step
from steps.quantize import quantize
from steps.target_runtime import TargetRuntimeOptions
from steps.target_runtime.runtimes import all_runtimes
from tests.steps.target_runtime.graphs import TOO_NEW, floats, parsed, target


@pytest.mark.parametrize("case", TOO_NEW, ids=lambda case: case.missing)
def test_refused_until_the_first_version_that_has_it(tmp_path, case):
    model = parsed(tmp_path, **case.model)
    before = f"1.{int(case.first[2:]) - 1}"
    with pytest.raises(StepError) as caught:
        target(model, before)
    assert caught.value.message.startswith(
        f"onnxruntime {before} lacks {case.missing} (first in {case.first}; "
    )
    assert caught.value.hint.startswith(f"Declare onnxruntime {case.first}, or export the source again")
    assert target(model, case.first).artifact.info.oldest_runtime == {"onnxruntime": case.first}


def test_the_hint_names_the_step_that_wrote_the_node(tmp_path):
    weights = {"v": floats(64, 64), "w": floats(64, 64)}
    body = "h = MatMul (x, v) y = MatMul (h, w)"
    model = parsed(tmp_path, body, weights=weights, x="float[N,64]", y="float[N,64]")
    with pytest.raises(StepError) as caught:
        target(run_step(quantize, tmp_path, model, precision="int4").artifact, "1.16")
    assert "lacks com.microsoft.MatMulNBits (first in 1.17; " in caught.value.message
    assert caught.value.message.endswith(" and 1 more)")
    assert caught.value.hint == "Declare onnxruntime 1.17, or give quantize another `precision` or `method`."


def test_types_are_checked_inside_subgraphs(tmp_path):
    body = """
        y = If (yes) <
            then_branch = a () => (uint8[N,4] c) { i = Identity (x) s = Add (i, i) c = Identity (s) },
            else_branch = b () => (uint8[N,4] d) { d = Identity (x) }>
    """
    model = parsed(tmp_path, body, weights={"yes": np.True_}, x="uint8[N,4]", y="uint8[N,4]")
    with pytest.raises(StepError, match="lacks Add for uint8"):
        target(model, "1.16")


def test_a_model_that_no_runtime_loads(tmp_path):
    with pytest.raises(StepError, match=r"installed onnxruntime cannot load the model: .*Nothing"):
        target(parsed(tmp_path, "y = com.microsoft.Nothing (x)"), "1.17")


@pytest.mark.parametrize(
    ("version", "complaint"),
    [
        ("1.15", "older than 1.16"),
        ("1.2", "older than 1.16"),
        ("1.99", f"Declare {all_runtimes()[-1].version}"),
        ("2.0", f"Declare {all_runtimes()[-1].version}"),
        (">=1.17", "Write one such as 1.17"),
        ("1", "Write one such as 1.17"),
    ],
)
def test_versions_outside_the_table(version, complaint):
    with pytest.raises(ValueError, match=complaint):
        TargetRuntimeOptions(onnxruntime=version)


def test_a_recipe_needs_no_quotes_around_a_version(project):
    recipe = """
        version: 1
        steps:
          - {uses: load, with: {source: m.onnx}}
          - {uses: target_runtime, with: {onnxruntime: 1.20}}
    """
    project.write("m.onnx", "")
    project.engine("check", project.write("old.yaml", recipe))
    project.write("old.yaml", recipe.replace("1.20", "1.10"))
    assert "onnxruntime 1.10 is older" in project.engine("check", "old.yaml", status=2).stderr


def test_the_table_agrees_with_onnx_on_when_operators_changed():
    newest = all_runtimes()[-1]
    forms = [
        (schema, form)
        for schema in onnx.defs.get_all_schemas_with_history()
        if schema.since_version >= 7
        and (form := newest.form(schema.domain, schema.name, schema.since_version))
    ]
    assert len(forms) > 400
    assert [(s.name, s.since_version) for s, form in forms if form.since != s.since_version] == []
