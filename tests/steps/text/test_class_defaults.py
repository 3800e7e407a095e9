"""Where a family's class in transformers would overrule tokenizer.json."""

import json
import re
from contextlib import nullcontext

import pytest

from engine import StepError
from steps.text import load_tokenizer
from tests.steps.text.support import ids_of
from tests.tokenizing import hub_tokenizer, write_files


def cased_with(config, folder, **changes):
    saved = json.loads((hub_tokenizer("google-bert/bert-base-cased") / "tokenizer.json").read_text("utf-8"))
    return write_files(folder, tokenizer=saved | changes, tokenizer_config=config)


@pytest.mark.parametrize("changes", [{}, {"normalizer": {"type": "Lowercase"}}])
def test_a_casing_that_a_lost_class_may_change_is_refused(changes, tmp_path):
    with pytest.raises(StepError, match="names no class"):
        load_tokenizer(cased_with({"backend": "tokenizers"}, tmp_path, **changes))
    generic = cased_with(
        {"backend": "tokenizers", "tokenizer_class": "TokenizersBackend"}, tmp_path, **changes
    )
    assert (ids_of(generic, "The") == ids_of(generic, "the")) == bool(changes)


@pytest.mark.parametrize(
    ("config", "is_noted"),
    [
        ({"tokenizer_class": "BertTokenizer"}, True),
        ({"tokenizer_class": "BertTokenizer", "do_lower_case": False}, False),
        ({"tokenizer_class": "PreTrainedTokenizerFast"}, False),
    ],
)
def test_a_case_that_berts_class_would_lower_is_noted(config, is_noted, tmp_path):
    notes = load_tokenizer(cased_with(config, tmp_path)).notes
    assert any("followed for its casing" in note for note in notes) == is_noted


def as_saved(repository, config, folder, normalizer, second_type):
    """With another normalizer, and with its own template or one that gives a second text that type."""
    saved = json.loads((hub_tokenizer(repository) / "tokenizer.json").read_text("utf-8"))
    first, second = (
        {"Sequence": {"id": name, "type_id": kind}} for name, kind in [("A", 0), ("B", second_type)]
    )
    template = {
        "type": "TemplateProcessing",
        "single": [first],
        "pair": [first, second],
        "special_tokens": {},
    }
    saved |= {
        "normalizer": normalizer and (saved["normalizer"] or {}) | normalizer,
        "post_processor": saved["post_processor"] if second_type is None else template,
    }
    return write_files(folder, tokenizer=saved, tokenizer_config=config)


BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"


@pytest.mark.parametrize(
    ("repository", "normalizer", "second_type", "in_version_4", "in_version_5"),
    [
        (BERT, {"strip_accents": True}, 1, None, None),
        (BERT, {"strip_accents": False}, 1, "accents", "accents"),
        (BERT, {"handle_chinese_chars": False}, 1, "Chinese words", "Chinese words"),
        (BERT, {"clean_text": False}, 1, None, "normalizer"),
        (BERT, {"clean_text": True}, 0, None, "template"),
        (ROBERTA, None, None, None, None),
        (ROBERTA, None, 0, None, "template"),
        (ROBERTA, None, 1, "type ids", "template"),
        (ROBERTA, {"type": "NFC"}, 0, None, "normalizer"),
    ],
)
def test_what_the_familys_class_would_change_is_named(
    repository, normalizer, second_type, in_version_4, in_version_5, tmp_path
):
    notes = " ".join(load_tokenizer(as_saved(repository, {}, tmp_path, normalizer, second_type)).notes)
    assert re.findall("followed for its (.*?);", notes) == [in_version_4] * bool(in_version_4)
    newer = as_saved(repository, {"backend": "tokenizers"}, tmp_path, normalizer, second_type)
    with pytest.raises(StepError, match=f"json's {in_version_5}") if in_version_5 else nullcontext():
        load_tokenizer(newer)
