"""Models that are validated without texts."""

import numpy as np
import pytest

from engine import StepError
from tests.steps.validate.toys import failed, graph, lookup, noise, table_titled

KERNEL = np.random.default_rng(0).standard_normal((4, 3, 3, 3)).astype(np.float32)


def cnn(kernel, batch="batch"):
    body = "maps = Conv(image, kernel) pooled = GlobalMaxPool(maps) scores = Flatten(pooled)"
    return graph(
        f"(float[{batch}, 3, height, width] image) => (float[{batch}, 4] scores) {{ {body} }}", kernel=kernel
    )


@pytest.mark.parametrize("batch", ["batch", "1", "4"])
def test_a_cnn_is_validated_on_generated_tensors(bench, batch):
    source = bench.load(cnn(KERNEL, batch))
    findings = bench.validate(source)
    assert (failed(findings), findings.details["data"]) == ([], "generated inputs")
    assert any(f"batch axis is fixed at {batch}" in note for note in findings.notes) == batch.isdigit()
    assert "scores: largest difference" in failed(
        bench.validate(bench.after(source, cnn(KERNEL + 0.01, batch)))
    )


@pytest.mark.parametrize("batch", ["batch", "4"])
def test_the_users_arrays_are_run_and_scored(bench, batch):
    images = np.random.default_rng(1).standard_normal((5, 3, 3, 3))
    best = np.einsum("nchw,kchw->nk", images, KERNEL).argmax(axis=1)
    np.savez(bench.folder / "a.npz", image=images, labels=[*best[:4], (best[4] + 1) % 4])
    findings = bench.validate(bench.load(cnn(KERNEL, batch)), data=bench.folder / "a.npz", metric="accuracy")
    assert (failed(findings), findings.details["metric"]["model"]) == ([], 0.8)


def test_the_worst_row_of_token_arrays_is_named(bench):
    changed = noise(16)
    changed[9] += 1
    model = bench.after(
        bench.load(lookup("feature-extraction", noise(16))), lookup("feature-extraction", changed)
    )
    np.savez(bench.folder / "a.npz", input_ids=[[7, 9, 9], [7, 8, 9]], attention_mask=[[1, 0, 0], [0, 1, 1]])
    worst = table_titled(bench.validate(model, data=bench.folder / "a.npz"), "Worst inputs")
    assert [(row[0], row[-1]) for row in worst] == [("row 1", "1"), ("row 0", "0")]


def test_an_output_without_a_batch_axis_is_compared_whole(bench):
    def total(weight):
        body = "scaled = Mul(x, weight) total = ReduceSum<keepdims=0>(scaled)"
        return graph(f"(float[batch, 4] x) => (float total) {{ {body} }}", weight=np.float32([weight]))

    source = bench.load(total(1))
    assert failed(bench.validate(source)) == []
    assert "total: error" in failed(bench.validate(bench.after(source, total(2))))


def test_generated_images_suit_a_network_that_halves_them_five_times(bench):
    body = """scales = Constant<value_floats=[1.0, 1.0, 32.0, 32.0]>()
        small = MaxPool<kernel_shape=[32, 32], strides=[32, 32]>(x) large = Resize(small, , scales)
        y = Add(x, large)"""
    model = bench.load(graph(f"(float[batch, 3, h, w] x) => (float[batch, 3, h, w] y) {{ {body} }}"))
    assert failed(bench.validate(model)) == []


def test_an_input_that_the_batch_shares_is_not_taken_for_a_fixed_batch(bench):
    model = bench.load(
        graph("(float[batch, 3] x, float[3] scale) => (float[batch, 3] y) { y = Mul(x, scale) }")
    )
    findings = bench.validate(model)
    assert (failed(findings), any("fixed" in note for note in findings.notes)) == ([], False)


def test_texts_need_a_tokenizer(bench):
    with pytest.raises(StepError, match="data holds texts, and the model has no tokenizer"):
        bench.validate(bench.load(cnn(KERNEL)), data=bench.data("a.txt", "hello"))


def test_inputs_that_the_source_refuses_are_not_blamed_on_the_model(bench):
    np.savez(bench.folder / "a.npz", image=np.zeros((1, 3, 1, 1)))
    with pytest.raises(StepError, match="the source itself cannot run a batch of shape 1×3×1×1"):
        bench.validate(bench.load(cnn(KERNEL)), data=bench.folder / "a.npz")
