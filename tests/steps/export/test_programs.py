import numpy as np
import pytest

from steps.measure.reference import open_reference
from tests.steps.export.support import FIXTURES, expected_of, exported, roles, run, shapes

FLUID = {
    "src_ids": "input_ids",
    "sent_ids": "token_type_ids",
    "pos_ids": "position_ids",
    "task_ids": "task_type_ids",
    "input_mask": "attention_mask",
}
FEATURES = {"sequence_output": "last_hidden_state", "pooled_output": "pooler_output"}
PROGRAMS = {
    "ernie2_fluid_infer": (FLUID, FEATURES),
    "ernie2_fluid_infer_combined": ({k: v for k, v in FLUID.items() if k != "task_ids"}, FEATURES),
    "paddlenlp_ernie3_cls_pdmodel": (
        {name: name for name in ("input_ids", "token_type_ids")},
        {"logits": "logits"},
    ),
    "ernie3_cls_pir": (
        {name: name for name in ("input_ids", "token_type_ids", "attention_mask")},
        {"sequence_output": "last_hidden_state", "logits": "logits"},
    ),
}


@pytest.fixture(scope="module", params=PROGRAMS)
def program(request, tmp_path_factory):
    return request.param, exported(tmp_path_factory.mktemp("program"), FIXTURES / request.param).artifact


def test_inputs_keep_their_names_order_and_ranks_and_get_roles(program):
    name, model = program
    inputs, outputs = PROGRAMS[name]
    assert [(spec.name, spec.role) for spec in model.info.inputs] == list(inputs.items())
    assert roles(model.info.outputs) == list(outputs.values())
    tail = [1] if "fluid" in name else []
    assert list(shapes(model.info.inputs).values()) == [["batch", "sequence", *tail]] * len(inputs)


def test_sizes_come_from_the_tables(program):
    name, model = program
    encoder = model.info.encoder
    assert (encoder.vocab_size, encoder.max_length, encoder.hidden_size) == (
        141 if "fluid" in name else 138,
        40,
        32,
    )
    assert model.info.task == ("feature-extraction" if "fluid" in name else "text-classification")


@pytest.mark.parametrize("runner", [lambda model: lambda feeds: run(model, feeds), open_reference])
def test_answers_as_the_paddle_that_wrote_it(program, runner):
    name, model = program
    inputs, outputs = PROGRAMS[name]
    expected = expected_of(name)
    results = runner(model)({name: expected[name] for name in inputs})
    real = expected[next(iter(inputs))].reshape(3, 19) != 0
    for key, spec in zip(outputs, model.info.outputs, strict=True):
        where = real if expected[key].ndim == 3 else ...
        np.testing.assert_allclose(results[spec.name][where], expected[key][where], atol=2e-5, rtol=0)


def test_any_length_runs(program):
    name, model = program
    expected = expected_of(name)
    feeds = {name: expected[name][:2, :5] for name in PROGRAMS[name][0]}
    reference = open_reference(model)(feeds)
    for output, result in run(model, feeds).items():
        np.testing.assert_allclose(result, reference[output], atol=2e-5, rtol=0)
