"""The tasks' metrics against their reference libraries' values, which fixtures/metrics/make.py froze."""

import json
from types import SimpleNamespace

import pytest

from steps.tasks import task_named
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.metrics import by_class
from steps.tasks.parts.scores import Labelled
from tests.steps.export.support import FIXTURES

CASES = [json.loads(line) for line in (FIXTURES / "metrics/cases.jsonl").read_bytes().splitlines()]
TASKS = {
    "classifier": "text-classification",
    "multi-label": "text-classification",
    "tagger": "token-classification",
    "questions": "question-answering",
}


def scores_for(case, labels):
    """The task's own reading of `labels`. No model runs, so it needs only the outline of one."""
    kind, rows = case["kind"], case["truth"]
    tags = sorted({tag for row in rows + case["found"] for tag in row}) if kind == "tagger" else None
    decider = Decider(
        "", "yes_or_no" if kind == "multi-label" else "choice", [], None, None, case.get("count")
    )
    texts = ["word " * len(row) if tags else "text" for row in rows]
    pairs = texts if kind == "questions" else None
    tokenizer = SimpleNamespace(template=lambda pairs: [], special_count=lambda pairs: 0)
    data = Labelled(SimpleNamespace(labels=tags, text=None), decider, tokenizer, labels, str, texts, pairs)
    return task_named(TASKS[kind]).metrics(data)


@pytest.mark.parametrize("kind", TASKS)
def test_each_metric_and_class_equals_its_librarys(kind):
    cases = [case for case in CASES if case["kind"] == kind]
    assert len(cases) == 40
    for case in cases:
        scores = scores_for(case, case["truth"])
        found = case["found"] if kind == "questions" else scores_for(case, case["found"]).truth
        values = {name: metric(scores.truth, found) for name, metric in scores.metrics.items()}
        assert values == pytest.approx(case["scores"], abs=1e-12), case
        if "classes" in case:
            classes = by_class(map(scores.items, scores.truth), map(scores.items, found))
            assert classes.keys() <= case["classes"].keys()
            for name, expected in case["classes"].items():
                assert list(classes.get(name, [0] * 4)) == pytest.approx(expected, abs=1e-12), case
