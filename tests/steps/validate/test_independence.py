import numpy as np
import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from tests.steps.export.support import FIXTURES, exported
from tests.steps.validate.toys import failed, lookup, noise

TASK, GATE = "sentence-embedding", "error between alone and batched"
NOTE = "In the source itself, embedding changes with the batch or padding."


def ignoring_the_mask(text):
    return text.replace("Mul(tokens, weights)", "Identity(tokens)")


def without_a_mask(text):
    text = text.replace(", int64[batch, sequence] attention_mask", "")
    return ignoring_the_mask(text.replace("(attention_mask)", "(input_ids)"))


@pytest.mark.parametrize("texts", [None, "good film\nbad film\n", "a very good film\n", "good\n"])
def test_an_answer_that_depends_on_padding_is_rejected_whatever_the_lengths_of_the_data(bench, texts):
    model = bench.after(bench.toy(TASK, noise(16)), lookup(TASK, noise(16), ignoring_the_mask))
    data = texts and bench.data("a.txt", texts)
    findings = bench.validate(model, data=data, min_cosine=-1, max_error=1e9, atol=1e9)
    assert failed(findings) == [GATE]
    assert "source" not in findings.failed_gates[0].hint


@pytest.mark.parametrize(("last", "is_noted"), [(1, True), (0, False)])
def test_arrays_of_one_length_are_said_to_try_no_padding(bench, last, is_noted):
    np.savez(bench.folder / "a.npz", input_ids=[[7, 9], [7, 8]], attention_mask=[[1, 1], [1, last]])
    notes = bench.validate(bench.toy(TASK, noise(16)), data=bench.folder / "a.npz").notes
    assert any("none was padded" in note for note in notes) == is_noted


def test_a_source_that_ignores_its_mask_is_rejected_until_the_recipe_accepts_it(bench):
    model = bench.toy(TASK, noise(16), edit=ignoring_the_mask)
    [gate] = bench.validate(model).failed_gates
    assert (gate.name, "in the source too" in gate.hint) == (GATE, True)
    assert failed(bench.validate(model, max_batch_error=100)) == []


def test_a_mask_that_was_taken_for_another_input_is_rejected(bench):
    swapped = {"attention_mask": "token_type_ids", "token_type_ids": "attention_mask"}
    [gate] = bench.validate(
        exported(bench.folder, FIXTURES / "ernie3_cls_pir", roles=swapped).artifact
    ).failed_gates
    assert (gate.name, "wrong role" in gate.hint) == (GATE, True)


def test_a_model_without_a_mask_is_forgiven_while_its_caller_pads(bench):
    model = bench.toy(TASK, noise(16), edit=without_a_mask)
    findings = bench.validate(model)
    assert (failed(findings), NOTE in findings.notes) == ([], True)
    assert failed(bench.validate(model, max_batch_error=0.01)) == [GATE]
    assert failed(bench.validate(run_step(attach_tokenizer, bench.folder, model).artifact)) == [GATE]


@pytest.mark.parametrize(
    ("output", "node"),
    [
        ("float other", "ReduceSum<keepdims=0>(total)"),
        ("float[batch, 16, sequence] other", "Transpose<perm=[0, 2, 1]>(tokens)"),
    ],
)
def test_an_output_that_must_follow_the_batch_is_left_out(bench, output, node):
    def with_other(text):
        return text.replace("embedding)", f"embedding, {output})").replace("}", f"other = {node} }}")

    findings = bench.validate(bench.toy(TASK, noise(16), edit=with_other))
    assert (failed(findings), NOTE.replace("embedding", "other") in findings.notes) == ([], True)


def test_an_exact_source_is_not_blamed_under_a_limit_of_zero(bench):
    table = (noise(16) * 10).round()
    model = bench.after(bench.toy(TASK, table), lookup(TASK, table, ignoring_the_mask))
    findings = bench.validate(model, data=bench.data("a.txt", "good film\n"), max_batch_error=0, stages=False)
    [gate] = [gate for gate in findings.failed_gates if gate.name == GATE]
    assert "source" not in gate.hint


def test_a_source_with_a_fixed_batch_must_heed_its_mask_too(bench):
    model = bench.toy(TASK, noise(16), edit=lambda text: ignoring_the_mask(text).replace("batch", "2"))
    assert failed(bench.validate(model, data=bench.data("a.txt", "good\na very good film\n"))) == [GATE]
