"""`scores` are what sentence-transformers' `predict` gives."""

import shutil

import pytest
from pydantic import ValidationError

from engine import StepError
from steps.text.chat import chat_wording
from tests.around import (
    AROUND,
    answered,
    assert_matches,
    attached,
    failed_gates,
    fused,
    in_int8,
    library,
    stored,
)
from tests.checkpoints import HF, exported
from tests.sources.material import edit

CROSS, YES_OR_NO = AROUND / "cross-encoder", AROUND / "yes-or-no"
TEMPLATE = "QUERY: {query}DOCUMENT: {document}\nFits? <|endoftext|>"
SENTENCE_FILES = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json")


def without(work, source, *names):
    return shutil.copytree(source, work / "model", ignore=shutil.ignore_patterns(*names))


@pytest.fixture(scope="module")
def cross(tmp_path_factory):
    work = tmp_path_factory.mktemp("cross")
    return attached(work, exported(work, CROSS, task="reranking"))


@pytest.fixture(scope="module")
def yes_or_no(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("yes-or-no"), YES_OR_NO)


def test_a_cross_encoder_applies_its_own_activation(cross):
    assert_matches(answered(cross, "cross-encoder")["scores"], stored("cross-encoder")["scores"])


def test_a_classifier_that_names_none_gets_a_sigmoid(tmp_path):
    source = without(tmp_path, CROSS, *SENTENCE_FILES)
    edit(source / "config.json", lambda config: config | {"sentence_transformers": None})
    model = attached(tmp_path, exported(tmp_path, source, task="reranking"), max_length=40)
    assert_matches(answered(model, "cross-encoder")["scores"], stored("cross-encoder")["sigmoid"])


def test_unasked_a_cross_encoder_stays_a_classifier(tmp_path):
    assert [(spec.name, spec.shape) for spec in exported(tmp_path, CROSS).info.outputs] == [
        ("logits", ["batch", 1])
    ]


def test_it_passes_against_its_library(cross, tmp_path):
    assert failed_gates(tmp_path, cross, reference=library()) == []


@pytest.mark.parametrize(("answer", "options"), [("scores", {}), ("none", {"prompt": ""})])
def test_a_language_model_reads_its_chat_template(yes_or_no, answer, options, tmp_path):
    model = attached(tmp_path, fused(tmp_path, yes_or_no), **options)
    assert_matches(answered(model, "yes-or-no")["scores"], stored("yes-or-no")[answer])


def test_a_bare_language_model_takes_the_template_from_the_recipe(tmp_path):
    model = exported(tmp_path, without(tmp_path, YES_OR_NO, *SENTENCE_FILES, "*.jinja"), task="reranking")
    model = attached(tmp_path, model, template=TEMPLATE, max_length=90)
    assert_matches(answered(model, "yes-or-no")["scores"], stored("yes-or-no")["none"])


def test_both_kinds_pass_in_int8(cross, yes_or_no, tmp_path):
    for model in (cross, attached(tmp_path, yes_or_no)):
        assert failed_gates(tmp_path, in_int8(tmp_path, model)) == []


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages[-1].content }}", "does not show the message of the role query"),
        ("{% for each in messages %}{{ each.content | trim }}{% endfor %}", "changes its texts"),
        ("{{ raise_exception('no such role') }}", "cannot be rendered: no such role"),
        ("{{ messages.__class__.__name__ }}", "cannot be rendered"),
    ],
)
def test_a_chat_template_that_is_no_wording_is_refused(template, message, tmp_path):
    (tmp_path / "chat_template.jinja").write_text(template)
    with pytest.raises(StepError, match=message):
        chat_wording(tmp_path, "", pairs=True)


def test_mistakes_are_named(yes_or_no, tmp_path):
    with pytest.raises(StepError, match="its classifier has 3 labels"):
        exported(tmp_path, HF["bert-sequence"], task="reranking")
    with pytest.raises(StepError, match=r"no reranking head: it lacks classifier\.weight"):
        exported(tmp_path, HF["bert-model"], task="reranking")
    with pytest.raises(ValidationError, match="once each"):
        attached(tmp_path, yes_or_no, template="{document} {query}")
    with pytest.raises(StepError, match="`stride` does not apply"):
        attached(tmp_path, yes_or_no, stride=4)
