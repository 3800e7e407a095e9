"""Each config key that a family's class reads in its library is honoured, refused or known to be harmless."""

import json

import pytest

from engine import StepError
from steps.checkpoint.config import Config, flatten
from steps.families import families
from steps.sources.encoder.plan import plan_model
from tests.checkpoints import (
    FIXTURES,
    HF,
    PADDLENLP,
    TOLERANCE,
    assert_close,
    copied,
    errors,
    evaluated,
    expected,
    exported,
    loaded,
)
from tests.sources.material import edit

READ = [
    (file.stem, "huggingface" if file.stem.startswith("transformers") else "paddlenlp", model_type, keys)
    for file in sorted(FIXTURES.glob("config-keys/*.json"))
    for model_type, keys in json.loads(file.read_text()).items()
]


@pytest.mark.parametrize(
    ("version", "library", "model_type", "keys"), READ, ids=[f"{r[0]}/{r[2]}" for r in READ]
)
def test_every_key_is_accounted_for(version, library, model_type, keys):
    family = families()[library, model_type]
    honoured = {own for key in family.keys for own in family.spellings.get(key, (key,))}
    assert keys.keys() - honoured - family.unsupported.keys() - family.harmless == set()
    assert honoured.isdisjoint(family.harmless)
    for key, default in keys.items():
        # DeBERTa's convolution has a size of 3 by default, but is built only where the key is there.
        if key in family.unsupported and default is not None and key != "conv_kernel_size":
            assert family.unsupported[key][0] == default, key
    for key, default in family.defaults.items():
        stated = [keys[own] for own in family.spellings.get(key, (key,)) if keys.get(own) is not None]
        assert set(stated) <= {default}, key


def test_every_family_of_those_libraries_is_listed():
    listed = {(library, model_type) for _, library, model_type, _ in READ}
    in_no_library = {("huggingface", "jina_bert"), ("huggingface", "new")}
    ours = {(library, name.partition("-2.4")[0]) for library, name in families()}
    assert {name for name in ours if name[0] in ("huggingface", "paddlenlp")} == listed | in_no_library


def test_distilberts_other_name_for_its_heads_wins_as_in_transformers(tmp_path):
    source = copied(HF["distilbert-model"], tmp_path, n_heads=4, num_attention_heads=2)
    assert_close(evaluated(loaded(tmp_path, source), expected(source)), expected(source))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("modernbert-model", {"local_attention": 9}),
        ("modernbert-model", {"local_attention": 100, "sliding_window": 4, "transformers_version": "5.0.0"}),
        ("modernbert-model", {"sliding_window": 1, "layer_types": ["full_attention"]}),
        ("modernbert-model", {"position_embedding_type": "sans_pos"}),
        ("modernbert-model", {"global_attn_every_n_layers": None, "norm_bias": None, "rope_theta": 3.0}),
        ("modernbert-v5", {"global_rope_theta": 5.0, "local_rope_theta": 5.0}),
        (
            "modernbert-v5",
            {"rope_parameters": {"full_attention": {}}, "global_rope_theta": 300, "local_rope_theta": 7},
        ),
    ],
    ids=str,
)
def test_other_spellings_of_the_same_modernbert(name, changes, tmp_path):
    source = copied(HF[name], tmp_path, **changes)
    assert_close(evaluated(loaded(tmp_path, source), expected(source)), expected(source))


def test_a_null_local_theta_is_the_global_one(tmp_path):
    source = copied(HF["modernbert-model"], tmp_path)
    config = json.loads((source / "config.json").read_text()) | {"local_rope_theta": None}
    (source / "config.json").write_text(json.dumps(config))
    blocks = plan_model(loaded(tmp_path, source).folder, print).encoder.blocks
    assert blocks[1].attention.rotary == blocks[0].attention.rotary


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("bert-model", {"is_causal": True}, "is_causal: true"),
        ("modernbert-model", {"rope_scaling": {"rope_type": "linear", "factor": 2}}, "rope_scaling"),
        (
            "modernbert-v5",
            {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}},
            "default rope_type",
        ),
        ("modernbert-v5", {"rope_parameters": {"rope_theta": 10.0}}, "for each layer type"),
        ("modernbert-v5", {"layer_types": ["full_attention"]}, "for 4 layers"),
        ("modernbert-model", {"local_attention": -1}, "local_attention: -1"),
        ("modernbert-model", {"mlp_bias": True}, r"mlp_bias: true, but layers.0.mlp.Wi.bias is missing"),
        (
            "modernbert-biases",
            {"norm_bias": False},
            r"norm_bias: false, but model.embeddings.norm.bias is there",
        ),
        ("modernbert-mlm", {"decoder_bias": False}, r"decoder_bias: false, but decoder.bias is there"),
        (
            "modernbert-biases",
            {"decoder_bias": True, "architectures": ["ModernBertForMaskedLM"]},
            "lacks decoder.bias",
        ),
        ("modernbert-token", {"classifier_activation": "mish"}, "classifier_activation.*not implemented"),
        ("modernbert-sequence", {"classifier_pooling": "max"}, "not cls or mean"),
        ("modernbert-model", {"num_attention_heads": 16}, "do not pair up"),
    ],
    ids=str,
)
def test_what_would_change_the_answers_is_refused_by_name(name, changes, message, tmp_path):
    with pytest.raises(StepError, match=message):
        plan_model(loaded(tmp_path, copied(HF[name], tmp_path, **changes)).folder, print)


def test_transformers_ignores_an_ernies_task_id(tmp_path):
    source = copied(HF["ernie-sequence"], tmp_path, task_id=2)
    assert json.loads((source / "config.json").read_text())["use_task_id"]
    assert_close(evaluated(loaded(tmp_path, source), expected(source)), expected(source))


def test_a_null_kind_of_positions_is_not_the_default_one(tmp_path):
    source = copied(HF["bert-model"], tmp_path)
    edit(source / "config.json", lambda config: config | {"position_embedding_type": None})
    with pytest.raises(StepError, match="position_embedding_type: null"):
        plan_model(loaded(tmp_path, source).folder, print)


def test_older_paddlenlps_arguments_may_have_no_names():
    bare = [100, 16, 2, 4, 24, "relu", 0.1, 0.1, 20]
    flat = flatten({"init_class": "BertModel", "init_args": bare})
    assert (flat["num_attention_heads"], flat["hidden_act"], "init_args" in flat) == (4, "relu", False)
    more = flatten({"init_class": "BertModel", "init_args": [*bare, 2, 0.02, 1]})
    with pytest.raises(StepError, match=r"init_args: \[2, 0.02, 1\]"):
        Config(more, families()["paddlenlp", "bert"], "model_config.json").refuse_unsupported()


def test_an_older_roberta_that_counts_from_another_pad_id_is_refused():
    flat = flatten({"init_class": "RobertaModel", "cls_token_id": 0, "pad_token_id": 2})
    with pytest.raises(StepError, match="pad_token_id: 2"):
        Config(flat, families()["paddlenlp", flat["model_type"]], "model_config.json").refuse_unsupported()


@pytest.mark.parametrize(
    ("name", "change", "instead"),
    [
        ("modernbert-v5", {"global_rope_theta": 5.0}, "rope_parameters"),
        ("modernbert-v5", {"global_attn_every_n_layers": 1}, "layer_types"),
        ("modernbert-model", {"sliding_window": 1}, "local_attention"),
        ("modernbert-model", {"rope_parameters": {}}, "global_rope_theta"),
    ],
)
def test_a_key_that_the_saving_version_would_ignore_cannot_be_set(name, change, instead, tmp_path):
    with pytest.raises(StepError, match="has no effect") as error:
        exported(tmp_path, HF[name], change)
    assert instead in error.value.hint


def test_distilberts_epsilon_is_the_one_in_transformers_code_whatever_its_config_says(tmp_path):
    source = copied(HF["distilbert-model"], tmp_path, layer_norm_eps=0.1)
    assert plan_model(loaded(tmp_path, source).folder, print).encoder.embeddings.norm.epsilon == 1e-12


def test_baidus_ernie_pads_with_its_vocabularys_pad_token(tmp_path):
    source = FIXTURES / "ernie2_fluid"
    pad_id = (source / "vocab.txt").read_text(encoding="utf-8").split().index("[PAD]")
    assert plan_model(loaded(tmp_path, source).folder, print).info.encoder.pad_id == pad_id


@pytest.mark.parametrize(
    ("name", "change", "winner", "silent"),
    [
        ("gemma3_text-model", {"sliding_window_pattern": 1}, "layer_types", None),
        ("qwen2-model", {"max_window_layers": 0}, "layer_types", None),
        ("t5-model", {"feed_forward_proj": "gelu"}, "dense_act_fn", None),
        ("modernbert-v5", {"local_rope_theta": 5.0}, "rope_parameters", None),
        (
            "modernbert-v5",
            {"local_rope_theta": 5.0},
            "rope_parameters",
            {"full_attention": {"rope_theta": 9}},
        ),
    ],
    ids=str,
)
def test_a_key_can_be_set_once_the_one_that_wins_over_it_is_silent(name, change, winner, silent, tmp_path):
    with pytest.raises(StepError, match="has no effect") as error:
        loaded(tmp_path, HF[name], change)
    assert winner in error.value.hint
    source = copied(HF[name], tmp_path, **{winner: silent})
    before, after = (evaluated(loaded(tmp_path, source, patch), expected(source)) for patch in (None, change))
    assert max(errors(after, expected(source) | before).values()) > TOLERANCE


@pytest.mark.parametrize("name", ["legacy-roberta-sequence", "legacy-roberta-bpe"])
def test_an_older_robertas_pad_token_has_a_vector_of_zeros_as_with_paddles_padding_idx(name, tmp_path):
    plan = plan_model(loaded(tmp_path, PADDLENLP[name]).folder, print)
    words = plan.encoder.embeddings.lookups[0].table.array
    assert [row for row, vector in enumerate(words) if not vector.any()] == [plan.info.encoder.pad_id]
