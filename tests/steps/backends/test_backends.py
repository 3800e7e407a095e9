"""Every back end on every fixture, against the library that wrote the fixture."""

from dataclasses import replace

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from safetensors.numpy import load_file

from engine import StepError
from steps.backends.shared.lower import lower
from steps.model.evaluate import evaluate
from steps.model.tensor import Tensor
from steps.onnx.description import whole
from steps.onnx.session import open_session, run_session
from steps.sources.encoder.plan import plan_model
from tests.checkpoints import HF, PADDLENLP, assert_close, expected, loaded

BACKENDS = ["plain", "packed", "standard"]
WRITTEN = HF | {f"paddlenlp/{name}": path for name, path in PADDLENLP.items()}


def planned(work, source, **options):
    return plan_model(loaded(work, source).folder, lambda _: None, **options)


def lowered(plan, backend, opset=17):
    proto = ir.to_proto(lower(whole(plan.encoder, plan.info.inputs, opset), backend).model)
    onnx.checker.check_model(proto)
    session = open_session(proto.SerializeToString(), threads=1)
    return lambda arrays: run_session(session, {spec.name: arrays[spec.name] for spec in plan.info.inputs})


def with_attention(plan, change):
    blocks = [
        replace(each, attention=replace(each.attention, **change(each.attention)))
        for each in plan.encoder.blocks
    ]
    return replace(plan, encoder=replace(plan.encoder, blocks=tuple(blocks)))


def with_window(plan, window):
    return with_attention(plan, lambda attention: {} if attention.window is None else {"window": window})


@pytest.mark.parametrize("name", WRITTEN)
def test_each_answers_as_the_library(name, tmp_path):
    plan, arrays = planned(tmp_path, WRITTEN[name]), expected(WRITTEN[name])
    for backend in BACKENDS:
        assert_close(lowered(plan, backend)(arrays), arrays)


@pytest.mark.parametrize(
    "name",
    [
        "modernbert-qa",
        "mpnet-model",
        "ernie-gelu-new",
        "sentence-poolings",
        "gemma3_text-sequence",
        "deberta-v2-qa",
        "jina_bert-model",
    ],
)
def test_plain_takes_every_opset_and_only_standard_operators(name, tmp_path):
    plan, arrays = planned(tmp_path, HF[name]), expected(HF[name])
    for opset in range(11, 22):
        assert_close(lowered(plan, "plain", opset)(arrays), arrays)
        assert lower(whole(plan.encoder, plan.info.inputs, opset), "plain").model.opset_imports == {"": opset}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("source", [name for name, path in HF.items() if "left_input_ids" in expected(path)])
def test_rows_padded_on_the_left(backend, source, tmp_path):
    stored = expected(HF[source])
    arrays = {name.removeprefix("left_"): stored[name] for name in stored if name.startswith("left_")}
    assert_close(lowered(planned(tmp_path, HF[source]), backend)(arrays), arrays)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("window", [0, 1, 4])
@pytest.mark.parametrize("name", ["modernbert-model", "qwen2-model"])
def test_windows_at_every_length_with_holes_and_fed_positions(backend, window, name, tmp_path):
    inputs = ["input_ids", "attention_mask", "position_ids"]
    plan = with_window(planned(tmp_path, HF[name], inputs=inputs), window)
    run, random = lowered(plan, backend), np.random.default_rng(0)
    for length in range(1, 30):
        mask = (random.random((3, length)) < [[1.0], [0.7], [0.3]]).astype(np.int64)
        feeds = {name: random.integers(0, 100, mask.shape) for name in inputs} | {"attention_mask": mask}
        outputs = run(feeds)
        assert np.isfinite(outputs["last_hidden_state"]).all()
        assert_close(outputs, feeds | evaluate(plan.encoder, feeds), 5e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_local_block_holds_scores_in_proportion_to_length_times_window(backend, tmp_path):
    from steps.onnx.probe import Probe
    from steps.onnx.values import used_tensors

    plan = planned(tmp_path, HF["modernbert-model"])
    model = lower(whole(plan.encoder, plan.info.inputs, 17), backend).model
    values = [v for v in used_tensors(model.graph) if v.producer().name.startswith(("layer.1/", "tiles/"))]
    probe = Probe(model, values, summary=["Size"])
    short, long = (
        max(probe(dict.fromkeys(model.graph.inputs, np.ones((1, length), np.int64))).values())
        for length in (100, 400)
    )
    assert long == 4 * short


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["llama-v5", "nomic_bert-model"])
def test_channels_beyond_the_frequencies_stay(backend, name, tmp_path):
    plan, arrays = planned(tmp_path, HF[name]), expected(HF[name])
    rotary = plan.encoder.blocks[0].attention.rotary
    plan = with_attention(plan, lambda _: {"rotary": replace(rotary, frequencies=rotary.frequencies[:3])})
    assert_close(lowered(plan, backend)(arrays), arrays | evaluate(plan.encoder, arrays))


def test_a_field_that_paddle_lacks_is_refused_by_name(tmp_path):
    from steps.sources.paddle.layer import build_layer

    with pytest.raises(StepError, match="`biases`"):
        build_layer(planned(tmp_path, HF["mpnet-model"]).encoder, ["input_ids", "attention_mask"])


@pytest.mark.parametrize("name", ["roberta-qa", "electra-mlm", "sentence-dense", "sentence-poolings"])
def test_the_paddle_layer_has_every_stage(name, tmp_path):
    from steps.sources.paddle.layer import build_layer

    plan, arrays = planned(tmp_path, HF[name]), expected(HF[name])
    names = [spec.name for spec in plan.info.inputs]
    assert_close(build_layer(plan.encoder, names).run({name: arrays[name] for name in names}), arrays)


def test_a_table_of_turns_takes_the_place_of_the_frequencies(tmp_path):
    source = HF["roformer-model"]
    plan, arrays = planned(tmp_path, source), expected(source)
    table = Tensor.of(load_file(source / "model.safetensors")["encoder.embed_positions.weight"], "turns")
    still = (0.0,) * (table.shape[1] // 2)
    plan = with_attention(plan, lambda each: {"rotary": replace(each.rotary, frequencies=still, table=table)})
    assert_close(evaluate(plan.encoder, arrays), arrays)
    for backend in BACKENDS:
        assert_close(lowered(plan, backend)(arrays), arrays)
