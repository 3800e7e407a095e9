"""ERNIE's formats at full size. The official downloads are untested: BERT's trained weights stand in."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from tests.models.oracle import check_recipe
from tests.paddle_files import save_state, save_variables

pytestmark = pytest.mark.models

BERT = "google-bert/bert-base-uncased"
SIZES = {
    "hidden_act": "gelu",
    "hidden_size": 768,
    "max_position_embeddings": 512,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "vocab_size": 30522,
}
# transformers' name for a module, then fluid's and PaddleNLP's. Written apart from the tables under test.
MODULES = [
    ("embeddings.word_embeddings", "word_embedding", "embeddings.word_embeddings"),
    ("embeddings.position_embeddings", "pos_embedding", "embeddings.position_embeddings"),
    ("embeddings.token_type_embeddings", "sent_embedding", "embeddings.token_type_embeddings"),
    ("embeddings.LayerNorm", "pre_encoder_layer_norm", "embeddings.layer_norm"),
    ("pooler.dense", "pooled_fc", "pooler.dense"),
    *(
        (f"encoder.layer.{i}.{bert}", f"encoder_layer_{i}_{fluid}", f"encoder.layers.{i}.{paddlenlp}")
        for i in range(12)
        for bert, fluid, paddlenlp in [
            ("attention.self.query", "multi_head_att_query_fc", "self_attn.q_proj"),
            ("attention.self.key", "multi_head_att_key_fc", "self_attn.k_proj"),
            ("attention.self.value", "multi_head_att_value_fc", "self_attn.v_proj"),
            ("attention.output.dense", "multi_head_att_output_fc", "self_attn.out_proj"),
            ("attention.output.LayerNorm", "post_att_layer_norm", "norm1"),
            ("intermediate.dense", "ffn_fc_0", "linear1"),
            ("output.dense", "ffn_fc_1", "linear2"),
            ("output.LayerNorm", "post_ffn_layer_norm", "norm2"),
        ]
    ),
]


def bert_weights():
    """Each tensor under fluid's name and PaddleNLP's, in Paddle's layout."""
    tensors = load_file(hf_hub_download(BERT, "model.safetensors"))
    for bert, fluid, paddlenlp in MODULES:
        if bert.endswith("_embeddings"):
            yield fluid, f"{paddlenlp}.weight", tensors[f"bert.{bert}.weight"]
        elif bert.endswith("LayerNorm"):
            yield f"{fluid}_scale", f"{paddlenlp}.weight", tensors[f"bert.{bert}.gamma"]
            yield f"{fluid}_bias", f"{paddlenlp}.bias", tensors[f"bert.{bert}.beta"]
        else:
            yield (
                f"{fluid}.w_0",
                f"{paddlenlp}.weight",
                np.ascontiguousarray(tensors[f"bert.{bert}.weight"].T),
            )
            yield f"{fluid}.b_0", f"{paddlenlp}.bias", tensors[f"bert.{bert}.bias"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ernie").mkdir()
    shutil.copyfile(hf_hub_download(BERT, "vocab.txt"), tmp_path / "ernie/vocab.txt")
    return tmp_path / "ernie"


def test_the_fluid_archive(folder, project):
    # As in Baidu's archive, there is a task embedding that the config does not turn on.
    variables = {name: array for name, _, array in bert_weights()}
    variables["task_embedding"] = np.random.default_rng(0).normal(size=(16, 768)).astype("float32")
    save_variables(folder / "params", variables)
    assert len(variables) == 200
    del variables
    config = SIZES | {"sent_type_vocab_size": 2, "task_type_vocab_size": 16}
    (folder / "ernie_config.json").write_text(json.dumps(config))
    with tarfile.open(folder.with_suffix(".tar.gz"), "w:gz", compresslevel=0) as archive:
        for path in folder.iterdir():
            archive.add(path, path.name)
    ran = check_recipe(project, "ernie-2.0-base-en", "bert-base-as-fluid", "--var", f"archive={archive.name}")
    assert ran.steps["load"]["details"]["format"] == "fluid"


def test_the_paddlenlp_folder(folder, project):
    save_state(folder / "model_state.pdparams", {f"ernie.{name}": array for _, name, array in bert_weights()})
    config = SIZES | {"model_type": "ernie", "architectures": ["ErnieModel"], "type_vocab_size": 2}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(
        '{"do_lower_case": true, "tokenizer_class": "ErnieTokenizer"}'
    )
    ran = check_recipe(project, "ernie-2.0-base-en", "bert-base", "--var", f"archive={folder}")
    assert ran.steps["load"]["details"]["format"] == "paddlenlp"
