"""Real models on long texts, through the command, against transformers' pipelines with the same stride."""

import json
import runpy

import numpy as np
import pytest

from tests.long_texts import QUESTIONS, long_text
from tests.pipelines import assert_same_answers, assert_same_entities, frozen

pytestmark = pytest.mark.models


def build(project, repository, **options):
    steps = [
        {"uses": "load", "with": {"source": f"hf:{repository}"}},
        {"uses": "export"},
        {"uses": "attach_tokenizer", "with": {"offsets": True, "stride": 128, **options}},
    ]
    project.write("long.yaml", json.dumps({"version": 1, "steps": steps}))
    project.run("long.yaml")


def test_the_entities_of_5000_words(project):
    build(project, "dslim/bert-base-NER")
    text, wanted = long_text(5000), frozen("bert-ner")
    project.write("text.jsonl", json.dumps({"text": text}))
    [found] = project.engine(
        "infer", "dist/long", "-f", "text.jsonl", "--aggregation", "simple", "--json"
    ).json["results"]
    assert_same_entities(found, wanted["simple"])
    model = runpy.run_path(str(project / "dist/long/model.py"))["load"]()
    # The model runs once, and is read three ways.
    outputs = model.session.run(None, {"text": np.array([text], object)})
    model.session.run = lambda *_: outputs
    for aggregation in ("first", "max", "average"):
        assert_same_entities(model([text], aggregation=aggregation)[0], wanted[aggregation])


def test_the_answers_in_3000_words(project):
    build(project, "distilbert/distilbert-base-cased-distilled-squad", pairs=True, max_length=384)
    context, wanted = long_text(3000), frozen("distilbert-squad")
    found = project.engine("infer", "dist/long", *QUESTIONS, "--pair", context, "--json").json["results"]
    assert_same_answers(found, wanted["always"])
    model = runpy.run_path(str(project / "dist/long/model.py"))["load"]()
    assert_same_answers(model(QUESTIONS[-1:], [context], allow_no_answer=True), wanted["or none"][-1:])
