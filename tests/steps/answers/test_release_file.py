"""The Python file of a release, and `infer` beside it, against transformers' pipelines on tiny models."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine.testing import run_step
from steps.answers.bundle import Bundle
from steps.answers.model import Model
from steps.answers.schema import read_schema, spans_for
from steps.attach_tokenizer import attach_tokenizer
from steps.commands.inferring import parse_schema, show
from steps.commands.releases.answers import answers_to, ranked
from steps.load import load
from steps.samples import Texts
from steps.samples.stream import Stream
from steps.tasks import all_tasks
from steps.tasks.parts.reading import Choices
from steps.text.source import compile_spec
from tests.checkpoints import HF, expected, exported
from tests.long_texts import QUESTIONS, long_text
from tests.pipelines import assert_same_answers, assert_same_entities, frozen
from tests.steps.commands.releases.test_answers import released, softmax
from tests.steps.commands.releases.test_diff import retrained
from tests.steps.validate.toys import VOCABULARY, lookup, table_of

TEXT = long_text(30)
ALONE = """
import json, runpy, sys
sys.modules.update(dict.fromkeys(["engine", "steps", "tokenizers", "pydantic", "onnx_ir"]))
print(json.dumps(runpy.run_path(sys.argv[1])["load"]()(sys.argv[2:])))
"""


def release(work, core, **options):
    """As `infer` opens it, and as its own file does."""
    model = released(work, run_step(attach_tokenizer, work, core, **options).artifact)
    return model, runpy.run_path(str(model.release / "model.py"))["load"](threads=1)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    work = tmp_path_factory.mktemp("tagger")
    return release(work, exported(work, HF["bert-token"]), offsets=True, max_length=32, stride=6)


@pytest.mark.parametrize("aggregation", ["simple", "first", "max", "average"])
def test_entities_are_the_pipelines(tagger, aggregation):
    opened, model = tagger
    texts = ["the", TEXT, "", "the film"]
    found = model(texts, aggregation=aggregation, batch_size=3)
    assert [each["text"] for each in found] == texts
    assert_same_entities(found[1], frozen("bert-token")[aggregation])
    [inferred] = answers_to(replace(opened, choices=Choices(aggregation)), [TEXT], None)
    assert_same_entities(inferred, frozen("bert-token")[aggregation])


def test_a_byte_level_taggers_tokens_are_the_pipelines(tmp_path):
    """Its words are not, as the pipeline counts punctuation into them."""
    _, model = release(
        tmp_path, exported(tmp_path, HF["roberta-token"]), offsets=True, max_length=32, stride=6
    )
    wanted = [each for each in frozen("roberta-token")["simple"] if TEXT[each[1] : each[2]].strip()]
    assert_same_entities(model([TEXT], aggregation="simple")[0], wanted)


def test_the_file_needs_nothing_of_the_project(tagger):
    command = [sys.executable, "-I", "-c", ALONE, tagger[0].release / "model.py", TEXT]
    [found] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert_same_entities(found, frozen("bert-token")["first"])


def test_a_wrong_call_says_what_is_wrong(tagger):
    _, model = tagger
    assert model([]) == []
    for call, message in [
        (lambda: model("one text"), "a list of strings"),
        (lambda: model([None]), "a list of strings"),
        (lambda: model(["a"], ["b"]), "takes single texts"),
        (lambda: model(["a"], aggregation="last"), "must be one of"),
        (lambda: model(["a"], allow_no_answer=True), "allow_no_answer does not apply"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.parametrize("offsets", [True, False])
def test_answers_are_the_pipelines(tmp_path, offsets):
    core, wanted = exported(tmp_path, HF["bert-qa"]), frozen("bert-qa")
    opened, model = release(tmp_path, core, pairs=True, offsets=offsets, max_length=48, stride=6)
    contexts = [TEXT] * len(QUESTIONS)
    assert_same_answers(answers_to(opened, QUESTIONS, contexts), wanted["always"])
    if offsets:
        assert_same_answers(model(QUESTIONS, contexts, allow_no_answer=True), wanted["or none"])
        assert model(["Who?"], [""])[0]["answer"] is None
    else:
        assert model(["Who?"], ["Me."])[0]["windows"][0]["outputs"].keys() == {"start_logits", "end_logits"}


def test_documents_are_ranked_by_the_logit_that_transformers_gave(tmp_path):
    core = exported(tmp_path, retrained(tmp_path, [0], ['"""\nraise SystemExit {stem} \\']))
    (opened, model), stored = release(tmp_path, core, pairs=True), expected(HF["distilbert-sequence"])
    query, documents = str(stored["text"][0]), stored["text_pair"].tolist()
    found = model.rank(query, documents)
    assert [each["score"] for each in found] == sorted((each["score"] for each in found), reverse=True)
    assert {each["index"]: each["text"] for each in found} == dict(enumerate(documents))
    [first] = [each["score"] for each in found if each["index"] == 0]
    assert first == pytest.approx(stored["logits"][0, 0], abs=2e-5)
    assert ranked(answers_to(opened, [query] * len(documents), documents)) == found


def test_a_softmax_behind_a_tokenizer_is_not_applied_twice(tmp_path):
    source, stored = HF["distilbert-sequence"], expected(HF["distilbert-sequence"])
    graph = onnx.load(exported(tmp_path, source).path)
    [last] = [node for node in graph.graph.node if "logits" in node.output]
    last.output[0] = "bare"
    graph.graph.node.append(onnx.helper.make_node("Softmax", ["bare"], ["logits"]))
    onnx.save(graph, tmp_path / "chances.onnx")
    core = run_step(load, tmp_path, source=tmp_path / "chances.onnx", tokenizer=source).artifact
    _, model = release(tmp_path, core, pairs=True, max_length=64)
    for found, logits in zip(model(stored["text"], stored["text_pair"]), stored["logits"], strict=True):
        np.testing.assert_allclose(
            [x["score"] for x in found["labels"]], sorted(softmax(logits))[::-1], atol=2e-5
        )


def test_a_schema_is_asked_of_every_window(tmp_path, capsys):
    table = table_of(2, cat=[9, 0], dog=[0, 9], rain=[9, 9]) - 3
    onnx.save(lookup("information-extraction", table), tmp_path / "toy.onnx")
    core = run_step(load, tmp_path, source=tmp_path / "toy.onnx", tokenizer=VOCABULARY).artifact
    opened, model = release(tmp_path, core, pairs=True, offsets=True, max_length=16, stride=4)
    text = "the Cat and dog" + " sat on the mat" * 5 + " rain"
    [found] = model.extract([text], ["rain", "film"])
    assert [(span["label"], span["text"], span["start"]) for span in found["spans"]] == [
        (label, *span) for label in ("rain", "film") for span in (("Cat and dog", 4), ("rain", len(text) - 4))
    ]
    show(opened, Stream.of(Texts([text])), parse_schema("rain, film", opened), as_json=True)
    assert json.loads(capsys.readouterr().out)["results"] == [found]


def test_a_schema_asks_for_each_name_and_then_for_the_relations_of_what_it_found():
    known = {"Person": ["Ann", "Bo"], "Firm of Ann": ["Acme"], "Bo的职位": ["经理"]}

    def ask(prompts, _texts):
        return [{"spans": [{"text": x} for x in known.get(each, [])], "truncated": False} for each in prompts]

    [found] = spans_for(read_schema(["Time", {"Person": ["Firm", "职位"]}]), ["a text"], ask)
    assert found["spans"] == [
        {"label": "Person", "text": "Ann", "relations": [{"label": "Firm", "text": "Acme"}]},
        {"label": "Person", "text": "Bo", "relations": [{"label": "职位", "text": "经理"}]},
    ]
    for wrong in ([], {"Person": None}, [3], "mood[good,bad]"):
        with pytest.raises(ValueError, match=r"is no name|a choice"):
            read_schema(wrong)


def test_every_tasks_file_defines_all_that_it_uses(tmp_path):
    for name, task in all_tasks().items():
        bundle = Bundle()
        bundle.add(Model)
        decode = task.decode and bundle.add(task.decode)
        (tmp_path / f"{name}.py").write_text(f"{bundle.text()}\nDECODE = {decode}\n", encoding="utf-8")
        runpy.run_path(str(tmp_path / f"{name}.py"))
    ruff = [Path(sys.executable).with_name("ruff"), "check", "--isolated", "--no-cache", "--select", "F821"]
    checked = subprocess.run([*ruff, tmp_path], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
    with pytest.raises(TypeError, match="answers need tokenizers"):
        Bundle().add(compile_spec)
