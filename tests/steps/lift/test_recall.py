"""An artifact's description is used while its graph is the one that was lowered from it, and never after."""

import tempfile
from pathlib import Path

import onnx_ir as ir
import pytest

from engine import StepError, link
from engine.testing import run_step
from steps.api import OnnxModel, derive, read_core
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.quantize import quantize
from tests.checkpoints import HF, assert_close, expected, exported, run_model
from tests.steps.quantize.models import exported as foreign
from tests.steps.quantize.models import worst_cosine


def changed(model, work, change):
    core = read_core(model)
    change(core)
    return derive(model, core, Path(tempfile.mkdtemp(dir=work)), step="plugin")


def double_the_classifier(core):
    for name in ("classifier/weight", "classifier/bias"):
        value = core.graph.initializers[name]
        value.const_value = ir.tensor(2 * value.const_value.numpy())


def stamp(core):
    core.metadata_props["team"] = "search"


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("name", ["bert-sequence", "roberta-token", "mpnet-token"])
def test_a_plugins_change_survives_fusing(name, opset, tmp_path):
    model, arrays = (
        changed(exported(tmp_path, HF[name], opset=opset), tmp_path, double_the_classifier),
        expected(HF[name]),
    )
    fused = run_step(fuse_transformer, tmp_path, model)
    assert fused.findings.summary == "2 of 2 layers, packed"
    assert any("has changed" in note for note in fused.findings.notes)
    assert_close(run_model(fused.artifact, arrays), arrays | {"logits": 2 * arrays["logits"]})


@pytest.mark.parametrize("name", ["bert-sequence", "modernbert-sequence"])
def test_a_plugins_change_survives_quantizing(name, tmp_path):
    fused = run_step(fuse_transformer, tmp_path, exported(tmp_path, HF[name])).artifact
    result, arrays = (
        run_step(quantize, tmp_path, changed(fused, tmp_path, double_the_classifier)),
        expected(HF[name]),
    )
    assert any("has changed" in note for note in result.findings.notes)
    assert_close(run_model(result.artifact, arrays), arrays | {"logits": 2 * arrays["logits"]}, 0.2)


def test_a_graph_that_was_swapped_without_derive_is_seen_too(tmp_path):
    model, arrays = exported(tmp_path, HF["bert-sequence"]), expected(HF["bert-sequence"])
    link(model.folder, tmp_path / "swapped")
    swapped = OnnxModel(tmp_path / "swapped")
    swapped.path.unlink()
    link(changed(model, tmp_path, double_the_classifier).path, swapped.path)
    fused = run_step(fuse_transformer, tmp_path, swapped).artifact
    assert_close(run_model(fused, arrays), arrays | {"logits": 2 * arrays["logits"]})


def test_a_changed_graph_that_cannot_be_lifted_is_refused(tmp_path):
    model = changed(exported(tmp_path, HF["modernbert-sequence"]), tmp_path, double_the_classifier)
    with pytest.raises(StepError, match="fused 0 of"):
        run_step(fuse_transformer, tmp_path, model)


def test_labels_and_a_tokenizer_leave_the_description_in_use(tmp_path):
    model = changed(exported(tmp_path, HF["modernbert-sequence"]), tmp_path, stamp)
    for step in (attach_tokenizer, fuse_transformer, quantize):
        outcome = run_step(step, tmp_path, model)
        assert not [note for note in outcome.findings.notes if "has changed" in note]
        model = outcome.artifact
    assert ir.load(model.path).metadata_props == {"team": "search"}


@pytest.mark.parametrize(
    "options", [{"layout": "standard", "input_int32": True}, {"save_as_external_data": True}], ids=str
)
def test_names_types_and_storage_survive_lowering_again(options, tmp_path):
    rename = {"input_ids": "ids", "pooler_output": "words"}
    source = exported(tmp_path, HF["roberta-model"], rename=rename, outputs=["pooler_output"])
    fused = run_step(fuse_transformer, tmp_path, source, **options).artifact
    result = run_step(quantize, tmp_path, fused, exclude=["0.down"])
    assert result.findings.notes == []
    assert (result.artifact.info.inputs, result.artifact.info.outputs) == (
        fused.info.inputs,
        source.info.outputs,
    )
    assert worst_cosine(result.artifact, fused) > 0.999


@pytest.mark.parametrize("layout", ["packed", "standard"])
@pytest.mark.parametrize(
    "name", ["bert-words-eager-13", "albert-features-sdpa-17", "mpnet-features-eager-12"]
)
def test_a_lifted_model_is_quantized_from_its_description(name, layout, tmp_path):

    fused = run_step(fuse_transformer, tmp_path, foreign(name, tmp_path), layout=layout).artifact
    result = run_step(quantize, tmp_path, fused, exclude=["1.up"])
    assert result.findings.details["excluded"] == ["1.up"]
    assert 0.999 < worst_cosine(result.artifact, fused) < 1


def test_a_changed_model_that_norms_first_gets_no_fixed_range(tmp_path):
    fused = run_step(fuse_transformer, tmp_path, exported(tmp_path, HF["modernbert-model"]), opt_level=1)
    result = run_step(quantize, tmp_path, fused.artifact)
    nodes = [node for node in read_core(result.artifact).graph if node.op_type == "QuantizeLinear"]
    steps = [node.inputs[1].const_value.numpy().item() for node in nodes]
    assert steps == pytest.approx([1 / 127] * 16)  # Of each token's own peak.
    assert worst_cosine(result.artifact, fused.artifact) > 0.99


@pytest.mark.parametrize(
    ("change", "fusing", "exclude", "count"),
    [
        (False, {"opt_level": 1}, "MatMul.16", 1),
        (False, {"opt_level": 1}, "1.up", 1),
        (True, None, "layers/0/*", 6),
        (True, None, "MatMul.16", 1),
        (True, {}, "MatMul.16", 1),
    ],
)
def test_a_recipes_names_for_nodes_outlast_the_description(change, fusing, exclude, count, tmp_path):
    model = exported(tmp_path, HF["bert-sequence"])
    model = changed(model, tmp_path, double_the_classifier) if change else model
    model = model if fusing is None else run_step(fuse_transformer, tmp_path, model, **fusing).artifact
    assert len(run_step(quantize, tmp_path, model, exclude=[exclude]).findings.details["excluded"]) == count


@pytest.mark.parametrize(("former", "name"), [("MatMul.16", "pooler/MatMul"), ("Tanh.0", "head/Tanh")])
def test_force_fp32_nodes_takes_the_names_that_paddle2onnx_gave_the_head(former, name, tmp_path):
    model = exported(tmp_path, HF["bert-sequence"])
    fused = run_step(fuse_transformer, tmp_path, model, float16=True, force_fp32_nodes=[former]).artifact
    cast = read_core(fused).graph.node(name).inputs[0].producer()
    assert (cast.op_type, cast.attributes["to"].value) == ("Cast", ir.DataType.FLOAT)
