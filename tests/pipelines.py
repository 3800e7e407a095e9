"""Holds answers to those of transformers' pipelines, as fixtures/pipelines has them."""

import json

import pytest

from tests.checkpoints import FIXTURES


def frozen(name):
    return json.loads((FIXTURES / "pipelines" / f"{name}.json").read_bytes())


def assert_same_entities(answer, wanted):
    found = answer["entities"]
    assert [[each["label"], each["start"], each["end"]] for each in found] == [each[:3] for each in wanted]
    assert [each["score"] for each in found] == pytest.approx([each[3] for each in wanted], abs=1e-4)
    assert all(answer["text"][each["start"] : each["end"]] == each["text"] for each in found)
    assert answer["truncated"] is False


def assert_same_answers(answers, wanted):
    for found, each in zip(answers, wanted, strict=True):
        span = {"text": each["answer"], "start": each["start"], "end": each["end"]}
        score = pytest.approx(each["score"], rel=1e-3)
        assert found["answer"] == (span | {"score": score} if each["answer"] else None)
