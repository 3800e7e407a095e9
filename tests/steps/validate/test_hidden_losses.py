"""Losses that an average, or forgiveness, would hide."""

import numpy as np
import pytest

from tests.steps.validate.toys import IDS, failed, noise, table_of

CLASSIFIER = "text-classification"
WORDS = [word for word in IDS if word.isascii() and word.isalpha() and word.islower()][:30]
AGREEMENT = "label agreement, near ties aside"


def flipping(bench, count):
    """Every word is a near tie for class 0. In int8, the first few tip over."""
    table = table_of(2, **dict.fromkeys(WORDS, (10.1, 10)))
    return bench.int8(CLASSIFIER, table, table + table_of(2, **dict.fromkeys(WORDS[:count], (0, 0.2))))


def rows(bench, copies, label=""):
    assert len(WORDS) == 30
    header = "text\tlabel\n" if label else ""
    return bench.data(
        "a.tsv" if label else "a.txt", header + "".join(f"{word}{label}\n" for word in WORDS) * copies
    )


@pytest.mark.parametrize(("count", "gates"), [(1, []), (7, [AGREEMENT])])
def test_only_a_few_near_ties_are_forgiven(bench, count, gates):
    assert failed(bench.validate(flipping(bench, count), data=rows(bench, 4))) == gates


@pytest.mark.parametrize(
    ("count", "copies", "options", "gates"),
    [
        (7, 4, {}, ["drop in accuracy"]),
        (1, 20, {}, ["drop in accuracy"]),
        (2, 1, {}, []),
        (7, 4, {"max_drop": 0.3}, []),
        (7, 4, {"min_score": 0.7}, []),
    ],
)
def test_a_drop_beyond_chance_fails_unless_a_limit_is_set(bench, count, copies, options, gates):
    findings = bench.validate(
        flipping(bench, count), data=rows(bench, copies, "\t0"), min_agreement=0, **options
    )
    assert findings.details["metric"]["drop"] == pytest.approx(count / 30)
    assert failed(findings) == gates


def test_one_ruined_row_of_logits_does_not_hide_among_the_others(bench):
    table = table_of(2, **dict.fromkeys(WORDS, (5, 1)))
    model = bench.int8(CLASSIFIER, table, table + table_of(2, **{WORDS[0]: (5, 0)}))
    data = bench.data("a.txt", "\n".join([WORDS[0], *WORDS[1:] * 4]))
    assert failed(bench.validate(model, data=data)) == ["logits: error of the worst input"]
    assert failed(bench.validate(model, data=data, max_row_error=1.1)) == []


def test_an_empty_text_is_measured_and_named(bench):
    table = noise(32) * np.where([token.startswith("[") for token in IDS], 0.01, 1)[:, None].astype(
        np.float32
    )
    changed = table.copy()
    changed[IDS["[SEP]"]] *= -1
    findings = bench.validate(bench.int8("sentence-embedding", table, changed), data=rows(bench, 1))
    assert failed(findings) == []
    assert any(note.startswith("On an empty text, embedding has a cosine of") for note in findings.notes)
    exact = bench.validate(bench.int8("sentence-embedding", table, table), data=rows(bench, 1))
    assert not any("empty text" in note for note in exact.notes)
