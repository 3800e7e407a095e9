"""Real models on long texts, through the command, against transformers' pipelines with the same stride."""

import json
import runpy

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
    for aggregation in ("simple", "first", "max"):
        ran = project.engine("infer", "dist/long", "-f", "text.jsonl", "--aggregation", aggregation, "--json")
        assert_same_entities(ran.json["results"][0], wanted[aggregation])
    model = runpy.run_path(str(project / "dist/long/model.py"))["load"]()
    assert_same_entities(model([text], aggregation="average")[0], wanted["average"])


def test_the_answers_in_3000_words(project):
    build(project, "distilbert/distilbert-base-cased-distilled-squad", pairs=True, max_length=384)
    context, wanted = long_text(3000), frozen("distilbert-squad")
    found = project.engine("infer", "dist/long", *QUESTIONS, "--pair", context, "--json").json["results"]
    assert_same_answers(found, wanted["always"])
    model = runpy.run_path(str(project / "dist/long/model.py"))["load"]()
    assert_same_answers(model(QUESTIONS, [context] * len(QUESTIONS), allow_no_answer=True), wanted["or none"])
