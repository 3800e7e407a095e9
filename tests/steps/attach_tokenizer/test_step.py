import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import AttachTokenizerOptions, attach_tokenizer
from steps.text import load_tokenizer
from steps.text.check import first_difference
from steps.text.graph import wordpiece
from tests.tokenizing import (
    FIXTURES,
    HARD_TEXTS,
    attach,
    echo_model,
    open_text_model,
    token_input,
    write_files,
)

ERNIE = FIXTURES / "ernie2_fluid"
CLS, SEP, THE, FILM = 5, 6, 86, 96


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    return attach(tmp_path_factory.mktemp("paired"), ERNIE, pairs=True, expose_tokens=True, max_length=8)


def plain(folder, **files):
    """ERNIE's vocabulary without a normaliser, whose table is most of the step's time."""
    return write_files(folder, tokenizer=load_tokenizer(ERNIE).spec | {"normalizer": None}, **files)


@pytest.mark.parametrize("fixture", ["ernie1_fluid", "ernie2_fluid"])
def test_fluid_feeds_are_those_of_ernies_own_code(tmp_path, fixture):
    roles = {
        "src_ids": "input_ids",
        "sent_ids": "token_type_ids",
        "pos_ids": "position_ids",
        "task_ids": "task_type_ids",
        "input_mask": "attention_mask",
    }
    expected = np.load(FIXTURES / fixture / "expected.npz")
    inputs = [token_input(name, roles[name], expected[name].dtype.name, ("b", "s", 1)) for name in roles]
    model = run_step(attach_tokenizer, tmp_path, echo_model(tmp_path, FIXTURES / fixture, inputs), pairs=True)
    made = open_text_model(model.artifact.path)(expected["text"].tolist(), expected["text_pair"].tolist())
    for name in roles:
        np.testing.assert_array_equal(made[f"fed_{name}"], expected[name], strict=True)


def test_int32_a_fixed_length_a_task_and_offset_positions(tmp_path):
    roles = ("input_ids", "position_ids", "task_type_ids")
    inputs = [token_input(role, dtype="int32", shape=("batch", 6)) for role in roles]
    inputs.append(token_input("attention_mask", dtype="int32", shape=("batch", 6)))
    model = echo_model(tmp_path, plain(tmp_path), inputs, family="roberta", pad_id=1, task_id=3)
    attached = run_step(attach_tokenizer, tmp_path, model).artifact
    made = open_text_model(attached.path)(["the film"])
    assert attached.info.text.max_length == 6
    assert made["fed_input_ids"].dtype == np.int32
    assert [made[f"fed_{role}"][0].tolist() for role in roles] == [
        [CLS, THE, FILM, SEP, 0, 0],
        [2, 3, 4, 5, 1, 1],
        [3] * 6,
    ]


def test_the_model_is_valid_and_has_the_signature_that_its_manifest_states(paired):
    onnx.checker.check_model(paired.path, full_check=True)
    graph, manifest = onnx.load(paired.path).graph, paired.deliverable().manifest
    assert [value.name for value in graph.input] == ["text", "text_pair"]
    assert [value.name for value in graph.output][3:] == ["input_ids", "attention_mask", "token_type_ids"]
    assert [value.name for value in graph.output] == [
        spec["name"] for spec in manifest["signature"]["outputs"]
    ]
    assert manifest["runtime"]["packages"] == ["onnxruntime", "onnxruntime-extensions"]


@pytest.mark.parametrize("size", [0, 1, 2, 3, 100])
def test_any_batch_size(paired, size):
    made = open_text_model(paired.path)(["the"] * size, ["film"] * size)
    assert made["input_ids"].tolist() == made["fed_input_ids"].tolist() == [[CLS, THE, SEP, FILM, SEP]] * size


def test_an_empty_second_text_leaves_ernies_first_the_whole_row(paired):
    made = open_text_model(paired.path)(["the " * 9, ""], ["\u200b ", ""])
    assert made["input_ids"].tolist() == [[CLS, *[THE] * 6, SEP], [CLS, SEP, *[0] * 6]]
    assert not made["token_type_ids"].any()


def test_texts_and_pairs_of_different_counts_are_an_error(paired):
    with pytest.raises(Fail):
        open_text_model(paired.path)(["a", "b", "c"], ["d"])


@pytest.mark.parametrize(
    ("task", "option", "exposed"),
    [
        ("token-classification", None, True),
        ("token-classification", False, False),
        ("text-classification", None, False),
    ],
)
def test_token_level_tasks_expose_the_tokens(tmp_path, task, option, exposed):
    model = run_step(
        attach_tokenizer, tmp_path, echo_model(tmp_path, plain(tmp_path), task=task), expose_tokens=option
    )
    assert ("input_ids" in open_text_model(model.artifact.path)(["a"])) == exposed


@pytest.mark.parametrize(
    ("task", "positions", "length"), [(None, 50, 50), (None, 512, 100), ("sentence-embedding", 512, 20)]
)
def test_max_length_defaults_to_the_lowest_limit(tmp_path, task, positions, length):
    files = plain(
        tmp_path, tokenizer_config={"model_max_length": 100}, sentence_bert_config={"max_seq_length": 20}
    )
    outcome = run_step(
        attach_tokenizer, tmp_path, echo_model(tmp_path, files, task=task, max_length=positions)
    )
    assert open_text_model(outcome.artifact.path)(["a " * 600])["fed_input_ids"].shape == (1, length)
    assert any(f"cut at {length} tokens" in note for note in outcome.findings.notes)


def test_options_replace_the_tokenizer_and_its_special_tokens(tmp_path):
    other = shutil.copy(FIXTURES / "ernie1_fluid" / "vocab.txt", tmp_path / "my words.txt")
    options = {"tokenizer": other, "special_tokens": {"cls": "[MASK]", "pad_token": "[UNK]"}}
    with pytest.raises(StepError, match="other ids"):
        attach(tmp_path, ERNIE, **options)
    model = attach(tmp_path, None, **options)
    assert open_text_model(model.path)(["the", ""])["fed_input_ids"].tolist() == [[3, 82, 2], [3, 2, 137]]
    assert first_difference(model, HARD_TEXTS) is None


@pytest.mark.parametrize(
    ("model", "note"),
    [
        ({"vocab_size": 30522}, "has 141 tokens, but the model's embedding has 30522 rows"),
        ({"inputs": [token_input("input_ids")], "type_vocab_size": 2}, "no token_type_ids input"),
        ({"vocab_size": 256, "type_vocab_size": 2}, "cut at 512"),
    ],
)
def test_a_likely_mismatch_is_pointed_out(tmp_path, model, note):
    outcome = run_step(attach_tokenizer, tmp_path, echo_model(tmp_path, plain(tmp_path), **model), pairs=True)
    assert note in outcome.findings.notes[0]


def test_attaching_again_replaces_the_tokenizer(tmp_path, paired):
    again = run_step(attach_tokenizer, tmp_path, paired, max_length=3).artifact
    assert open_text_model(again.path)(["the film"])["fed_input_ids"].tolist() == [[CLS, THE, SEP]]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"max_length": 64}, {"max_length": 65}, "range of positions holds 64"),
        ({"max_length": None}, {}, "Set `max_length`"),
        ({}, {"max_length": 4, "pairs": True}, "no room for text"),
        ({"vocab_size": 140}, {}, "ids up to 140, but the model's embedding has 140 rows"),
        ({"type_vocab_size": 1}, {"pairs": True}, "token type 1"),
        ({"inputs": [token_input("input_ids")], "pad_id": 1}, {}, "pads with the id 0, .* its pad id is 1"),
        ({}, {"special_tokens": {"cls_token": "[CLX]"}}, r'Did you mean "\[CLS\]"'),
        ({}, {"tokenizer": ERNIE / "params"}, "holds no tokenizer"),
        ({"tokenizer": None}, {}, "no tokenizer files"),
        ({"inputs": [token_input("pixels")]}, {}, '"pixels" is not known'),
        ({"inputs": [token_input("attention_mask")]}, {}, "none of the model's inputs"),
        ({"inputs": [token_input("input_ids", shape=("b", 1, 1, "s"))]}, {}, "has the shape"),
        ({"inputs": [token_input("input_ids", shape=(1, "s"))]}, {}, "only batches of 1"),
        ({"inputs": [token_input("input_ids", shape=("b", 8))]}, {"max_length": 9}, "fixed sequence axis"),
    ],
)
def test_refusals(tmp_path, model, options, message):
    with pytest.raises(StepError, match=message):
        run_step(attach_tokenizer, tmp_path, echo_model(tmp_path, **{"tokenizer": ERNIE, **model}), **options)


@pytest.mark.parametrize(
    ("special_tokens", "message"),
    [
        ({"cls": ["CLS"]}, "in quotes"),
        ({"cls": "a", "cls_token": "b"}, "twice"),
        ({"start": "a"}, "cls_token"),
    ],
)
def test_wrong_special_tokens_are_found_before_any_work(special_tokens, message):
    with pytest.raises(ValidationError, match=message):
        AttachTokenizerOptions(special_tokens=special_tokens)


def test_a_wrong_graph_fails_with_the_first_text_that_differs(tmp_path, monkeypatch):
    monkeypatch.setattr(wordpiece.probing, "changes", lambda normalizer: {})
    with pytest.raises(StepError, match=r"The night train.*from position 1 is \[4, .*not \[86, "):
        attach(tmp_path, ERNIE)


def test_the_check_on_the_users_data_names_the_row(tmp_path):
    model = attach(tmp_path, plain(tmp_path))
    (model.tokenizer_folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    difference = first_difference(model, ["the film"] * 70 + ["The film"])
    assert (difference.index, difference.text) == (70, "The film")


def test_the_bytes_do_not_depend_on_the_hash_seed(tmp_path):
    files = write_files(tmp_path, vocab=ERNIE / "vocab.txt", added_tokens={"covid": 141, "sars": 142})
    script = (
        "import sys, pathlib; from tests.tokenizing import attach;"
        "sys.stdout.buffer.write(attach(*map(pathlib.Path, sys.argv[1:])).path.read_bytes())"
    )
    other = subprocess.run(
        [sys.executable, "-c", script, tmp_path, files],
        env={**os.environ, "PYTHONHASHSEED": "12345"},
        cwd=FIXTURES.parents[1],
        capture_output=True,
        check=True,
    )
    assert other.stdout == attach(tmp_path, files).path.read_bytes()
