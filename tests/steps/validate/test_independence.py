import numpy as np
import pytest

from engine.testing import run_step
from steps.artifacts import TensorSpec
from steps.attach_tokenizer import attach_tokenizer
from tests.steps.export.support import FIXTURES, exported
from tests.steps.validate.toys import failed, graph, lookup, noise

TASK, GATE = "sentence-embedding", "error between alone and batched"
NOTE = "In the source itself, embedding changes with the batch or padding."
GROWING = "float[batch, 16, sequence] other", "Transpose<perm=[0, 2, 1]>(tokens)"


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


def with_other(output, node):
    return lambda text: text.replace("embedding)", f"embedding, {output})").replace("}", f"other = {node} }}")


@pytest.mark.parametrize(("output", "node"), [("float other", "ReduceSum<keepdims=0>(total)"), GROWING])
def test_an_output_that_must_follow_the_batch_is_left_out(bench, output, node):
    findings = bench.validate(bench.toy(TASK, noise(16), edit=with_other(output, node)))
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


def test_a_model_without_tokens_is_held_to_its_worst_output(bench):
    def model(b):
        body = f"a = Identity(x) top = ReduceMax<axes=[0]>(x) b = {b}"
        return graph(f"(float[batch, 1] x) => (float[batch, 1] a, float[batch, 1] b) {{ {body} }}")

    np.savez(bench.folder / "a.npz", x=np.float32([[1], [4]]))
    bent = bench.after(bench.load(model("Identity(x)")), model("Max(x, top)"))
    findings = bench.validate(bent, data=bench.folder / "a.npz", stages=False)
    assert GATE in failed(findings)
    assert findings.details["batch_dependence"]["max_difference"] == 3


def test_an_output_that_grows_with_the_padding_is_wholly_wrong_under_a_limit_that_is_set(bench):
    model = bench.toy(TASK, noise(16), edit=with_other(*GROWING))
    [gate] = bench.validate(model, data=bench.data("a.txt", "good\n"), max_batch_error=0.5).failed_gates
    assert (gate.name, gate.measured) == (GATE, "1")


@pytest.mark.parametrize(("batch", "is_noted"), [("1", False), ("2", True)])
def test_nothing_is_said_of_padding_where_rows_cannot_be_batched(bench, batch, is_noted):
    np.savez(bench.folder / "a.npz", input_ids=[[7, 9], [7, 8]], attention_mask=[[1, 1], [1, 1]])
    model = bench.toy(TASK, noise(16), edit=lambda text: text.replace("batch", batch))
    notes = bench.validate(model, data=bench.folder / "a.npz").notes
    assert any("none was padded" in note for note in notes) == is_noted


def test_an_output_has_rows_whatever_its_first_axis_is_called(bench):
    output = TensorSpec(name="embedding", dtype="float32", shape=["rows", 16], role="embedding")
    model = bench.toy(TASK, noise(16), edit=ignoring_the_mask, outputs=[output])
    assert failed(bench.validate(model, data=bench.data("a.txt", "good\n"))) == [GATE]


def test_an_output_whose_batch_axis_is_not_the_first_is_left_out(bench):
    def edit(text):
        return with_other("float[16, batch] other", "Transpose(total)")(text).replace("batch", "2")

    model = bench.toy(TASK, noise(16), edit=edit)
    assert failed(bench.validate(model, data=bench.data("a.txt", "good\na very good film\n"))) == []
