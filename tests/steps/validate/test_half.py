import numpy as np
import pytest

from engine import StepError
from steps.samples import Arrays, Texts
from steps.samples.halves import halved
from tests.checkpoints import HF, expected, exported
from tests.steps.validate.checkpoints import text_in
from tests.steps.validate.toys import failed, graph, table_of


def test_the_halves_share_no_first_text_and_do_not_depend_on_the_order():
    texts = [f"query {row // 3}" for row in range(30)]
    data = Texts(texts, [f"passage {row}" for row in range(30)], list(range(30)))
    first, second = halved(data, 1), halved(data, 2)
    assert (sorted(first.labels + second.labels), len(first.labels)) == (data.labels, 15)
    assert not set(first.texts) & set(second.texts)
    assert first.pairs == [f"passage {row}" for row in first.labels]
    assert halved(Texts(texts[::-1]), 1).texts == first.texts[::-1]


def test_the_two_texts_of_a_scored_pair_stay_together():
    data = Texts([*"abcdef", *"ABCDEF"], labels=[*"abcdef"], lines=[1, 2, 3, 4, 5, 6] * 2, unpaired=True)
    half = halved(data, 2)
    assert half.texts == half.labels + [label.upper() for label in half.labels]
    assert len(half.lines) == 6


def test_arrays_keep_their_labels_and_what_the_whole_batch_shares():
    half = halved(Arrays({"x": np.arange(8)[:, None], "scale": np.ones(1)}, list(range(8))), 1)
    assert (half.feeds["x"].ravel().tolist(), len(half.labels)) == (half.labels, 4)
    assert half.feeds["scale"].shape == (1,)


def test_rows_that_are_all_alike_cannot_be_split():
    with pytest.raises(StepError, match="no two differ"):
        halved(Texts(["a", "a"]), 1)


def test_each_half_is_scored_alone(bench):
    model = bench.toy("text-classification", table_of(2, good=[0, 1], bad=[1, 0]))
    data = bench.data("dev.tsv", "text\tlabel\ngood\t1\nbad\t1\n")
    found = [bench.validate(model, data=data, half=half).details for half in (1, 2)]
    assert sorted((each["inputs"], each["metric"]["model"]) for each in found) == [(1, 0), (1, 1)]


def test_a_reference_file_is_halved_with_its_outputs(bench):
    source = HF["bert-token"]
    model = exported(bench.folder, source)
    found = [bench.validate(model, reference=source / "expected.npz", half=half) for half in (1, 2)]
    assert [failed(each) for each in found] == [[], []]
    assert sum(each.details["inputs"] for each in found) == len(expected(source)["text"])


def test_a_reference_file_without_tokens_is_halved_too(bench):
    model = bench.load(graph("(float[batch, 3] x) => (float[batch, 3] y) { y = Neg(x) }"))
    rows = np.arange(12.0).reshape(4, 3)
    np.savez(bench.folder / "saved.npz", x=rows, y=-rows)
    findings = bench.validate(model, reference=bench.folder / "saved.npz", half=2)
    assert (failed(findings), findings.details["inputs"]) == ([], 2)


def test_each_text_of_a_halved_reference_keeps_its_own_padding(bench):
    source = HF["bert-token"]
    model = text_in(bench.folder, source, attach={"pairs": True})
    for half in (1, 2):
        assert failed(bench.validate(model, reference=source / "expected.npz", half=half, stages=False)) == []
