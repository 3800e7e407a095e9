import json

import numpy as np
import onnx
import pytest

from engine import StepError
from engine.testing import run_step
from steps.fuse_transformer import fuse_transformer
from steps.load.options import LoadOptions
from steps.measure.reference import open_reference
from steps.onnx.session import open_session, run_session
from tests.steps.load.support import (
    ERNIE,
    FIXTURES,
    LFS_POINTER,
    POSITIONS,
    WORDS,
    contents,
    loaded,
    save_tiny_model,
    write,
    zip_of,
)

IDS = np.array([[4, 9, 2]])
FEEDS = {"ids": IDS, "keep": np.ones((1, 3), np.float32)}
VOCABULARY = {"vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n"}


def roles(model):
    return {spec.name: spec.role for spec in model.info.inputs + model.info.outputs}


@pytest.mark.parametrize("options", [{}, {"external": True}, {"ir_version": 3}])
@pytest.mark.parametrize("named_by", ["file", "folder", "archive"])
def test_a_file_keeps_its_signature_and_is_its_own_reference(tmp_path, options, named_by):
    path = save_tiny_model(tmp_path / "in/tiny.onnx", **options)
    archive = write(tmp_path, {"a.zip": zip_of(contents(path.parent, "wrap/"))}) / "a.zip"
    model = loaded(tmp_path, {"file": path, "folder": path.parent, "archive": archive}[named_by]).artifact
    for file in path.parent.iterdir():
        file.write_bytes(b"the artifact has copies")
    assert [(spec.name, spec.shape) for spec in model.info.inputs] == [
        ("ids", ["n", "m"]),
        ("keep", ["n", "m"]),
    ]
    for results in (run_session(open_session(model.path), FEEDS), open_reference(model)(FEEDS)):
        np.testing.assert_array_equal(results["vectors"], WORDS[IDS] + POSITIONS[2:5])


def test_with_a_tokenizer_beside_it_roles_and_limits_are_found(tmp_path):
    outcome = loaded(tmp_path, save_tiny_model(write(tmp_path / "in", VOCABULARY) / "tiny.onnx"))
    model = outcome.artifact
    assert roles(model) == {"ids": "input_ids", "keep": "attention_mask", "vectors": "last_hidden_state"}
    assert (model.info.encoder.vocab_size, model.info.encoder.max_length) == (50, 10)
    assert "ids is input_ids, keep is attention_mask" in outcome.findings.notes[0]


def test_without_a_tokenizer_nothing_is_guessed_but_roles_can_be_stated(tmp_path):
    path = save_tiny_model(tmp_path / "in/tiny.onnx")
    assert set(roles(loaded(tmp_path, path).artifact).values()) == {None}
    model = loaded(tmp_path, path, roles={"ids": "input_ids", "vectors": "logits"}).artifact
    assert roles(model) == {"ids": "input_ids", "keep": "attention_mask", "vectors": "logits"}
    assert model.info.task == "token-classification"


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"idz": "input_ids"}, 'no input or output "idz"\nDid you mean "ids"'),
        ({"ids": "logits"}, "it is an input"),
        ({"ids": "input_ids", "keep": "input_ids"}, "given twice"),
    ],
)
def test_wrong_roles_are_refused(tmp_path, stated, message):
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, save_tiny_model(tmp_path / "in/tiny.onnx"), roles=stated)


def test_config_and_tokenizer_options_replace_those_beside_it(tmp_path):
    folder = write(tmp_path / "in", VOCABULARY | {"config.json": b'{"vocab_size": 7}'})
    path = save_tiny_model(folder / "tiny.onnx")
    with pytest.raises(StepError, match="vocab_size 7, but the word table has 50 rows"):
        loaded(tmp_path, path)
    config = {"model_type": "bert", "vocab_size": 50, "num_attention_heads": 2, "max_position_embeddings": 9}
    write(tmp_path, {"other.json": json.dumps(config).encode(), "words.txt": b"[PAD]\n[UNK]\n"})
    model = loaded(tmp_path, path, config=tmp_path / "other.json", tokenizer=tmp_path / "words.txt").artifact
    assert (model.info.encoder.heads, model.info.encoder.max_length) == (2, 9)
    assert contents(model.tokenizer_folder) == {"vocab.txt": b"[PAD]\n[UNK]\n"}


def test_a_vocabulary_larger_than_the_table_is_refused(tmp_path):
    with pytest.raises(StepError, match=r"141 tokens.* 50 rows"):
        loaded(tmp_path, save_tiny_model(tmp_path / "in/tiny.onnx"), tokenizer=ERNIE)


def test_the_files_beside_it_that_it_reads_are_in_the_key(tmp_path):
    folder = write(tmp_path / "in", VOCABULARY | {"config.json": b"{}", "notes.txt": b""})
    options = LoadOptions(source=save_tiny_model(folder / "tiny.onnx", external=True))
    assert options.other_files() == {
        name: folder / name for name in ("config.json", "tiny.weights", "vocab.txt")
    }


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("tiny.onnx", lambda content: b"", "tiny.onnx is empty"),
        ("tiny.onnx", lambda content: LFS_POINTER, "tiny.onnx is a Git LFS pointer"),
        ("tiny.onnx", lambda content: content[:200], "tiny.onnx is truncated"),
        (
            "tiny.onnx",
            lambda content: content.replace(b"CumSum", b"CumSun"),
            "cannot load .*tiny.onnx.*CumSun",
        ),
        ("tiny.onnx", lambda content: content.replace(b"tiny.weights", b"lost.weights"), "not beside it"),
        ("tiny.weights", lambda content: content[:-1], '"tiny.weights", .* is truncated'),
    ],
)
def test_damage_is_named(tmp_path, name, damage, message):
    folder = save_tiny_model(tmp_path / "in/tiny.onnx", external=True).parent
    write(folder, {name: damage((folder / name).read_bytes())})
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, folder)


def test_external_data_outside_the_folder_is_refused(tmp_path):
    path = save_tiny_model(tmp_path / "in/tiny.onnx", external=True)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = "../tiny.weights"
    write(path.parent, {"inner/moved.onnx": model.SerializeToString()})
    with pytest.raises(StepError, match="not beside it"):
        loaded(tmp_path, path.parent, file="inner/moved.onnx")


@pytest.mark.parametrize("layout", ["packed", "standard"])
@pytest.mark.parametrize("name", ["bert-classes-sdpa-17", "roberta-features-sdpa-17"])
def test_the_length_limit_of_a_fused_file_is_found(tmp_path, name, layout):
    plain = loaded(tmp_path, FIXTURES / f"graphs/encoders/{name}.onnx").artifact
    fused = run_step(fuse_transformer, tmp_path, plain, layout=layout).artifact
    assert loaded(tmp_path, fused.path).artifact.info.encoder.max_length == 24


def test_the_position_table_overrules_a_config_that_promises_more(tmp_path):
    folder = write(tmp_path / "in", VOCABULARY | {"config.json": b'{"max_position_embeddings": 512}'})
    assert loaded(tmp_path, save_tiny_model(folder / "tiny.onnx")).artifact.info.encoder.max_length == 10


def test_a_faulty_config_is_not_sent_to_patch_config(tmp_path):
    folder = write(
        tmp_path / "in", VOCABULARY | {"config.json": b'{"model_type": "bert", "pad_token_id": -1}'}
    )
    with pytest.raises(StepError, match=r"pad_token_id: -1.*\n.*load's `config`"):
        loaded(tmp_path, save_tiny_model(folder / "tiny.onnx"))
