"""The model adds its prompt as sentence-transformers does."""

from contextlib import nullcontext

import pytest
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.export import export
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
from tests.checkpoints import HF, exported, loaded
from tests.packages import sentence_model
from tests.tokenizing import HARD_TEXTS, TOKEN_ROLES, attach, open_text_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("prompts"), AROUND / "prompts")


@pytest.fixture(scope="module")
def unpooled(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("unpooled"), AROUND / "unpooled-prompt")


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        ("default", {}),
        ("query", {"prompt_name": "query"}),
        ("none", {"prompt": ""}),
        ("own", {"prompt": "\\1 [SEP] qui"}),
    ],
)
def test_the_model_adds_the_prompt(model, answer, options, tmp_path):
    result = attached(tmp_path, model, **options)
    assert_matches(answered(result, "prompts")["embedding"], stored("prompts")[answer])
    assert result.info.prompt is None


def test_either_step_can_leave_the_default_to_the_caller(model, tmp_path):
    by_export = attached(tmp_path, exported(tmp_path, AROUND / "prompts", prompt_by_caller=True))
    for result in (by_export, attached(tmp_path, model, prompt_by_caller=True)):
        assert_matches(answered(result, "prompts")["embedding"], stored("prompts")["none"])
        assert (result.info.prompt, result.info.text.prompt) == ("over ", "")
    with pytest.raises(StepError, match="leaves the prompt to you"):
        attached(tmp_path, by_export, prompt="query: ")


@pytest.mark.parametrize(("answer", "options"), [("query", {"prompt_name": "query"}), ("none", {})])
def test_a_prompt_is_left_out_of_every_pooling(unpooled, answer, options, tmp_path):
    result = attached(tmp_path, fused(tmp_path, unpooled), **options)
    assert_matches(answered(result, "unpooled-prompt")["embedding"], stored("unpooled-prompt")[answer])


@pytest.mark.parametrize(("version", "differs"), [("4.1.0", True), ("5.0.0", False)])
def test_an_empty_prompt_that_the_librarys_versions_pool_differently_is_named(version, differs, tmp_path):
    def notes(default):
        (work := tmp_path / str(default)).mkdir()
        settings = {"prompts": {"query": ""}, "__version__": {"sentence_transformers": version}}
        source = sentence_model(work, {"include_prompt": False}, default_prompt_name=default, **settings)
        return " ".join(run_step(export, work, loaded(work, source)).findings.notes)

    assert ("empty prompt 'query'" in notes(None)) == differs
    if differs:
        with pytest.raises(StepError, match="default_prompt_name is ambiguous"):
            notes("query")
    else:
        assert "empty prompt" not in notes("query")


@pytest.mark.parametrize(("version", "is_refused"), [("5.3.0", True), ("5.4.0", False)])
def test_a_cls_vector_that_the_librarys_max_overwrites_is_refused(version, is_refused, tmp_path):
    pooling = {"include_prompt": False, "pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}
    settings = {"prompts": {"query": "find "}, "__version__": {"sentence_transformers": version}}
    with pytest.raises(StepError, match="overwrites the cls vector") if is_refused else nullcontext():
        exported(tmp_path, sentence_model(tmp_path, pooling, **settings))


def test_such_a_model_passes_in_int8(unpooled, tmp_path):
    assert failed_gates(tmp_path, in_int8(tmp_path, attached(tmp_path, unpooled, prompt_name="query"))) == []


def test_the_library_is_given_the_prompt(unpooled, tmp_path):
    assert (
        failed_gates(tmp_path, attached(tmp_path, unpooled, prompt_name="query"), reference=library()) == []
    )


@pytest.mark.parametrize(
    ("source", "pairs"), [("bert-model", True), ("roberta-model", True), ("xlm-roberta-model", False)]
)
def test_the_tokens_are_those_of_the_joined_text(source, pairs, tmp_path):
    prompt, second = " a\0\ufdd1 <s>\\0 qui", HARD_TEXTS[::-1] if pairs else None
    plain, prompted = (
        open_text_model(attach(tmp_path, HF[source], pairs=pairs, **options).path)
        for options in ({}, {"prompt": prompt})
    )
    wanted, found = plain([prompt + text for text in HARD_TEXTS], second), prompted(HARD_TEXTS, second)
    assert all((wanted[f"fed_{role}"] == found[f"fed_{role}"]).all() for role in TOKEN_ROLES)


def test_mistakes_are_named(model, unpooled, tmp_path):
    with pytest.raises(StepError, match=r'(?s)no prompt named "qeury".*"query"'):
        attached(tmp_path, model, prompt_name="qeury")
    with pytest.raises(ValidationError, match="rule each other out"):
        attached(tmp_path, model, prompt="a", prompt_name="query")
    with pytest.raises(StepError, match="leaves no room for text"):
        attached(tmp_path, model, prompt="the " * 38)
    with pytest.raises(StepError, match="has no default prompt"):
        attached(tmp_path, unpooled, prompt_by_caller=True)
    with pytest.raises(StepError, match="does not apply to token-classification"):
        attached(tmp_path, exported(tmp_path, HF["distilbert-token"]), prompt="tag: ")


def test_an_embedders_chat_template_holds_the_prompt(tmp_path):
    model = attached(tmp_path, exported(tmp_path, AROUND / "chat-embedder"), prompt_name="query")
    assert_matches(answered(model, "chat-embedder")["embedding"], stored("chat-embedder")["query"])
