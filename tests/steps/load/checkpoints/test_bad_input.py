"""Damaged or mismatched weights, configs and vocabularies get one error that names the file and the cause."""

import json
import random
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from engine import StepError
from engine.testing import run_step
from steps.checkpoint.keys import KEYS
from steps.load import load
from steps.sources.encoder.plan import plan_model
from tests.checkpoints import FIXTURES, HF, PADDLENLP, change_tensors, copied, loaded
from tests.paddle_files import save_variables
from tests.steps.odd_json import ODD_VALUES

ERNIE2, BERT = FIXTURES / "ernie2_fluid", HF["bert-sequence"]
LAYER = "bert.encoder.layer.1."
DAMAGE = {
    "is empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) * 3 // 4],
    "Git LFS pointer": lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "web page": lambda data: b"\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "PyTorch file": lambda data: b"PK\x03\x04" + data,
}


def refusal(work, source, **options):
    with pytest.raises(StepError) as raised:
        loaded(work, source, **options)
    assert raised.value.hint
    return raised.value.message


@pytest.mark.parametrize("cause", DAMAGE)
@pytest.mark.parametrize(
    ("source", "file"),
    [
        (ERNIE2, "params/word_embedding"),
        (FIXTURES / "ernie_dygraph", "saved_weights.pdparams"),
        (PADDLENLP["ernie-float16-shards"], "model_state-00002-of-00003.pdparams"),
        (BERT, "model.safetensors"),
        (HF["sentence-dense"], "2_Dense/model.safetensors"),
    ],
)
def test_a_damaged_file(source, file, cause, tmp_path):
    path = copied(source, tmp_path) / file
    path.write_bytes(DAMAGE[cause](path.read_bytes()))
    message = refusal(tmp_path, tmp_path / "copy")
    assert file in message
    assert cause in message


def test_missing_and_misshapen_fluid_variables_are_listed(tmp_path):
    source = copied(ERNIE2, tmp_path)
    for name in ("sent_embedding", "encoder_layer_1_post_ffn_layer_norm_bias", "pooled_fc.b_0"):
        (source / "params" / name).unlink()
    save_variables(source / "params", {"encoder_layer_0_ffn_fc_0.w_0": np.zeros((128, 32), "float32")})
    assert refusal(tmp_path, source).splitlines()[1:] == [
        "  sent_embedding is missing",
        "  encoder_layer_0_ffn_fc_0.w_0 has shape [128, 32], not [32, 128]",
        "  encoder_layer_1_post_ffn_layer_norm_bias is missing",
        "  pooled_fc.b_0 is missing",
    ]


@pytest.mark.parametrize(
    ("name", "array", "fault"),
    [
        (LAYER + "attention.self.key.weight", None, " is missing"),
        ("bert.embeddings.word_embeddings.weight", None, " is missing"),
        ("classifier.bias", None, " is missing"),
        (LAYER + "output.dense.weight", np.zeros((32, 40), "float32"), " has shape [32, 40], not [32, 48]"),
        (LAYER + "attention.self.query.bias", np.zeros((), "float32"), " has shape [], not [32]"),
        (
            "bert.embeddings.word_embeddings.weight",
            np.zeros((141, 8), "float32"),
            " has shape [141, 8], not [141, 32]",
        ),
        (
            LAYER + "attention.self.query.lora_A.weight",
            np.zeros((2, 32), "float32"),
            " is not part of the encoder",
        ),
        (LAYER + "output.dense.weight", np.zeros((32, 48), "int8"), " holds int8 values"),
        (LAYER + "output.dense.bias", np.full(32, np.nan, "float32"), ""),
    ],
)
def test_a_bad_tensor_is_named_as_the_file_names_it(name, array, fault, tmp_path):
    source = copied(BERT, tmp_path)
    change_tensors(source / "model.safetensors", {name: array})
    message = refusal(tmp_path, source)
    assert name + fault in message
    assert len(message.splitlines()) <= 2


def test_float8_weights(tmp_path):
    path = copied(BERT, tmp_path) / "model.safetensors"
    change_tensors(path, {"classifier.bias": np.zeros(3, ml_dtypes.float8_e4m3fn)})
    assert "model.safetensors holds 8-bit or 4-bit floats" in refusal(tmp_path, path.parent)


def test_electra_needs_its_projection(tmp_path):
    source = copied(HF["electra-model"], tmp_path)
    change_tensors(
        source / "model.safetensors", {"embeddings_project.weight": None, "embeddings_project.bias": None}
    )
    assert "embeddings_project.weight is missing" in refusal(tmp_path, source)


def test_an_unsupported_option_is_named_rather_than_its_tensors(tmp_path):
    source = copied(BERT, tmp_path, position_embedding_type="relative_key")
    table = {LAYER + "attention.self.distance_embedding.weight": np.zeros((131, 8), "float32")}
    change_tensors(source / "model.safetensors", table)
    assert 'position_embedding_type: "relative_key"' in refusal(tmp_path, source)


def test_a_head_that_export_cannot_build_is_left_out_aloud(tmp_path):
    source = copied(BERT, tmp_path)
    change_tensors(source / "model.safetensors", {"crf.transitions": np.zeros((3, 3), "float32")})
    assert "left out: crf.transitions" in run_step(load, tmp_path, source=source).findings.notes[0]


def test_two_encoders_in_one_file(tmp_path):
    path = copied(HF["bert-model"], tmp_path) / "model.safetensors"
    save_file({side + name: a for name, a in load_file(path).items() for side in ("query.", "title.")}, path)
    assert "several encoders, under query., title." in refusal(tmp_path, path.parent)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "big_bird"}, '"big_bird" model, not an encoder family'),
        ({"model_type": "distilbert"}, "other tensor names than its config's model_type uses"),
        ({"model_type": None, "architectures": None}, "no model_type"),
    ],
)
def test_the_family_is_never_guessed(config, message, tmp_path):
    assert message in refusal(tmp_path, copied(BERT, tmp_path, **config))


def test_weights_that_are_no_encoders(tmp_path):
    source = copied(BERT, tmp_path)
    save_file({"conv.weight": np.zeros(3, "float32")}, source / "model.safetensors")
    assert "It holds: conv.weight" in refusal(tmp_path, source)


def test_a_file_that_only_has_pytorchs_name_is_refused(tmp_path):
    source = copied(BERT, tmp_path)
    (source / "model.safetensors").rename(source / "pytorch_model.bin")
    for named in (source, source / "pytorch_model.bin"):
        with pytest.raises(StepError, match=r"pytorch_model\.bin cannot be read as a PyTorch file"):
            loaded(tmp_path, named)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("model-00002-of-00002.safetensors", "not beside it: model-00002-of-00002.safetensors"),
        ("model.safetensors.index.json", "shards without their index"),
        ("config.json", "no config.json"),
    ],
)
def test_a_missing_file(file, message, tmp_path):
    source = copied(HF["bert-bfloat16-shards"], tmp_path)
    (source / file).unlink()
    assert message in refusal(tmp_path, source)


def test_an_index_cannot_point_outside_its_folder(tmp_path):
    source = copied(HF["bert-bfloat16-shards"], tmp_path)
    index = {"weight_map": {"pooler.dense.bias": str(BERT / "model.safetensors")}}
    (source / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "not beside it" in refusal(tmp_path, source)


@pytest.mark.parametrize("file", ["1_Pooling/config.json", "2_Dense/model.safetensors"])
def test_a_missing_sentence_module(file, tmp_path):
    source = copied(HF["sentence-dense"], tmp_path)
    (source / file).unlink()
    assert f"{file} is missing" in refusal(tmp_path, source)


def test_a_vocabulary_larger_than_the_embedding(tmp_path):
    source = copied(ERNIE2, tmp_path)
    (source / "vocab.txt").write_text((ERNIE2 / "vocab.txt").read_text("utf-8") + "surplus\n", "utf-8")
    assert refusal(tmp_path, source) == "vocab.txt has 142 tokens, but word_embedding has only 141 rows"


@pytest.mark.parametrize(
    ("source", "file"),
    [
        (HF["sentence-dense"], "modules.json"),
        (HF["sentence-dense"], "1_Pooling/config.json"),
        (HF["sentence-dense"], "2_Dense/config.json"),
        (PADDLENLP["static-ernie-sequence"], "config.json"),
        (PADDLENLP["legacy-roberta-sequence"], "model_config.json"),
        (HF["mpnet-sequence"], "config.json"),
    ],
)
def test_only_our_errors_come_out_of_odd_config_values(source, file, tmp_path):
    path = shutil.copytree(source, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*")) / file
    original, generator, refused = path.read_text(), random.Random(0), 0
    for _ in range(40):
        config = json.loads(original)
        section = generator.choice(config) if isinstance(config, list) else config
        key = generator.choice([*section, *KEYS] if "vocab_size" in original else list(section))
        section[key] = generator.choice(ODD_VALUES)
        path.write_text(json.dumps(config))
        try:
            plan_model(loaded(tmp_path, tmp_path / "copy").folder, print).info.model_dump_json()
        except StepError:
            refused += 1
    assert refused


def test_a_config_that_is_not_json(tmp_path):
    source = copied(BERT, tmp_path)
    (source / "config.json").write_text('{"model_type": "bert",}')
    assert "config.json:1:23 is not valid JSON" in refusal(tmp_path, source)
