"""The newer families' configs: other spellings of one model, and what is refused."""

import json

import numpy as np
import pytest
from pydantic import ValidationError
from safetensors.numpy import load_file

from engine import StepError
from steps.export.options import ExportOptions
from steps.model.functions import exact_product
from steps.sources.encoder.plan import open_checkpoint, plan_model
from tests.checkpoints import FIXTURES, HF, assert_close, change_tensors, copied, evaluated, expected, loaded
from tests.sources.material import edit

NOMICS_OWN = {
    **dict.fromkeys(
        ["hidden_size", "num_attention_heads", "num_hidden_layers", "rope_parameters", "head_dim"]
    ),
    **dict.fromkeys(["mlp_fc1_bias", "mlp_fc2_bias", "qkv_proj_bias", "prenorm", "causal"], False),
    **dict.fromkeys(["parallel_block", "rotary_emb_interleaved", "use_rms_norm"], False),
    "moe_every_n_layers": 0,
    "n_embd": 16,
    "n_head": 2,
    "n_layer": 2,
    "rotary_emb_base": 80,
    "rotary_emb_fraction": 1.0,
    "activation_function": "swiglu",
    "auto_map": {"AutoModel": "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel"},
}
LINEAR = {"type": "linear", "rope_type": "linear", "factor": 2}
VARIANTS = json.loads((FIXTURES / "variants/variants.json").read_text())


def variant(name, work):
    changes = VARIANTS[name]
    source = copied(HF[changes["of"]], work, **changes["config"])
    tensors, rows = load_file(source / "model.safetensors"), changes.get("rows", {})
    cut = {key: tensors[key][:count] if count else None for key, count in rows.items()}
    change_tensors(source / "model.safetensors", cut)
    return source


def planned(work, source, **options):
    return plan_model(loaded(work, source).folder, lambda _: None, **options)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama-v5", {"rope_parameters": None, "rope_theta": 30, "rope_scaling": LINEAR}),
        ("llama-v5", {"rope_theta": 5.0, "num_key_value_heads": None}),
        ("llama-token", {"head_dim": None, "pad_token_id": None}),
        ("qwen3-model", {"rope_parameters": {"rope_theta": 5.0}, "sliding_window": 2}),
        ("qwen2-model", {"layer_types": None}),
        ("qwen2-model", {"max_window_layers": 2}),
        ("gemma3_text-model", {"rope_parameters": {"full_attention": {"rope_theta": 5.0}}}),
        ("gemma3_text-model", {"layer_types": None, "sliding_window_pattern": 2}),
        ("gemma3_text-v5", {"rope_theta": 5.0, "rope_local_base_freq": 5.0}),
        (
            "gemma3_text-v5",
            {
                "rope_parameters": {
                    "full_attention": {"rope_theta": 90},
                    "sliding_attention": {"rope_theta": 7},
                },
                "rope_scaling": LINEAR,
            },
        ),
        ("deberta-v2-model", {"conv_kernel_size": 0}),
        ("eurobert-mean", {"classifier_pooling": None, "clf_pooling": "mean"}),
        ("t5-token", {"dense_act_fn": None, "is_gated_act": None}),
        ("t5-v5", {"feed_forward_proj": "relu"}),
        ("deberta-v2-model", {"pos_att_type": "P2C | c2p", "type_vocab_size": None}),
        ("nomic_bert-model", NOMICS_OWN),
        ("new-sequence", {"logn_attention_scale": False, "pack_qkv": True, "layer_norm_type": "layer_norm"}),
    ],
    ids=str,
)
def test_other_spellings_of_the_same_model(name, changes, tmp_path):
    source = copied(HF[name], tmp_path, **changes)
    assert_close(evaluated(loaded(tmp_path, source), expected(source)), expected(source))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("llama-model", {"architectures": ["LlamaForCausalLM"]}, "text generation is out of scope"),
        ("t5-model", {"architectures": ["T5ForConditionalGeneration"]}, "text generation is out of scope"),
        ("t5-token", {"architectures": ["T5ForSequenceClassification"]}, "no text-classification head"),
        ("llama-model", {"rope_scaling": {"rope_type": "yarn", "factor": 2}}, "default, linear or llama3"),
        ("llama-model", {"rope_scaling": {"rope_type": "llama3", "factor": 2}}, "all their factors"),
        ("llama-v5", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "rope_parameters"),
        ("llama-model", {"num_key_value_heads": 4}, "num_key_value_heads: 4, but .*k_proj.weight shows 2"),
        ("llama-model", {"num_attention_heads": 2}, "does not fit"),
        ("llama-model", {"num_attention_heads": 1, "head_dim": 32}, "does not fit the keys of .*k_proj"),
        ("llama-model", {"use_bidirectional_attention": True}, "is_causal: false"),
        ("llama-sequence", {"mlp_bias": False}, "mlp_bias: false, but .* is there"),
        ("qwen2-model", {"auto_map": {"AutoModel": "modeling_qwen.Qwen2Model"}}, "own Python code"),
        ("qwen2-model", {"use_sliding_window": False}, "no sliding_window that is in use"),
        (
            "qwen3-model",
            {"head_dim": 4, "num_attention_heads": 8, "num_key_value_heads": 4},
            "q_norm.weight shows 8",
        ),
        ("gemma3_text-model", {"attn_logit_softcapping": 50.0}, "capped scores"),
        ("gemma3_text-model", {"query_pre_attn_scalar": float("inf")}, "not a number above 0"),
        ("t5-model", {"is_gated_act": True}, "asks for .*wi_0.weight.*which the weights lack"),
        ("t5-token", {"is_gated_act": False}, "has no use for .*wi_0.weight"),
        ("t5-model", {"relative_attention_max_distance": 8}, "does not suit 32 buckets"),
        ("t5-model", {"dense_act_fn": None, "feed_forward_proj": "rleu"}, "rleu.*not implemented"),
        ("deberta-v2-model", {"max_relative_positions": 7}, "positions: 7, which is not implemented"),
        ("deberta-v2-model", {"conv_kernel_size": 3}, "a convolution"),
        ("deberta-v2-model", {"share_att_key": False}, "asks for .*pos_key_proj"),
        ("deberta-v2-sequence", {"share_att_key": True}, "has no use for .*pos_"),
        ("deberta-v2-model", {"position_biased_input": True}, "asks for .*position_embeddings"),
        ("deberta-v2-model", {"position_buckets": 8}, "buckets: 8, but .*rel_embeddings.weight shows 12"),
        (
            "deberta-v2-model",
            {"max_relative_positions": -1, "max_position_embeddings": 10**5},
            "100000, which is not implemented",
        ),
        ("deberta-v2-v5", {"legacy": True}, "only with legacy: false"),
        ("albert-model", {"inner_group_num": 2}, "several layers in a group"),
        ("albert-model", {"num_hidden_groups": 1}, "the weights have 2"),
        ("roformer-model", {"rotary_value": True}, "on the values"),
        ("roformer-model", {"num_attention_heads": 4}, "not the table of sines"),
        ("nomic_bert-model", {"moe_every_n_layers": 2}, "mixture of experts"),
        ("new-sequence", {"logn_attention_scale": True}, "scores that grow with the length"),
        ("new-sequence", {"rope_scaling": LINEAR}, "the type ntk"),
        (
            "jina_bert-model",
            {"auto_map": {"AutoModel": "jinaai/jina-bert-v2-qk-post-norm--modeling_bert.JinaBertModel"}},
            "own Python code",
        ),
    ],
    ids=str,
)
def test_what_would_change_the_answers_is_refused_by_name(name, changes, message, tmp_path):
    with pytest.raises(StepError, match=message):
        planned(tmp_path, copied(HF[name], tmp_path, **changes))


def test_a_decoder_predicts_no_words(tmp_path):
    with pytest.raises(StepError, match="text generation is out of scope"):
        planned(tmp_path, HF["qwen3-model"], task="fill-mask")
    with pytest.raises(ValidationError, match="text generation is out of scope"):
        ExportOptions(task="text-generation")


def test_padding_must_be_told_by_a_mask_or_an_id(tmp_path):
    with pytest.raises(StepError, match="no pad_token_id to tell padding by"):
        planned(tmp_path, copied(HF["llama-model"], tmp_path, pad_token_id=None), inputs=["input_ids"])


@pytest.mark.parametrize("tied", [True, False])
def test_a_decoders_output_table(tied, tmp_path):
    source = copied(HF["qwen3-model"], tmp_path, tie_word_embeddings=tied)
    words = load_file(source / "model.safetensors")["embed_tokens.weight"]
    change_tensors(source / "model.safetensors", {} if tied else {"lm_head.weight": -words})
    table = open_checkpoint(loaded(tmp_path, source).folder, print).output_table()
    np.testing.assert_array_equal(table.array, words if tied else -words)


@pytest.mark.parametrize(
    ("name", "stored", "shape"),
    [
        ("deberta-v2-model", "embeddings.position_embeddings.weight", (66, 16)),
        ("deberta-v2-model", "embeddings.word_embeddings._weight", (5, 16)),
        ("llama-model", "layers.0.self_attn.rotary_emb.inv_freq", (4,)),
        ("t5-model", "decoder.block.0.layer.0.SelfAttention.q.weight", (24, 16)),
    ],
)
def test_what_the_library_does_not_run_is_left_out(name, stored, shape, tmp_path):
    source = copied(HF[name], tmp_path)
    change_tensors(source / "model.safetensors", {stored: np.random.default_rng(0).random(shape, np.float32)})
    assert_close(evaluated(loaded(tmp_path, source), expected(source)), expected(source))


def test_debertas_tables_do_not_depend_on_the_order_of_sums():
    random = np.random.default_rng(0)
    x, weight, order = random.normal(size=(8, 768)), random.normal(size=(768, 8)), random.permutation(768)
    np.testing.assert_array_equal(exact_product(x, weight), exact_product(x[:, order], weight[order]))
    np.testing.assert_allclose(exact_product(x, weight), x @ weight, atol=2e-4)


def test_rounded_sinusoids_must_reach_every_position(tmp_path):
    source, name = copied(HF["roformer-model"], tmp_path), "encoder.embed_positions.weight"
    table = load_file(source / "model.safetensors")[name]
    change_tensors(source / "model.safetensors", {name: table[:20].astype(np.float16)})
    with pytest.raises(StepError, match=r"max_position_embeddings.*shows 20"):
        planned(tmp_path, source)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_changed_config_answers_as_in_transformers(name, tmp_path):
    source = variant(name, tmp_path)
    with np.load(FIXTURES / "variants/expected.npz") as stored:
        arrays = expected(source) | {"last_hidden_state": stored[name]}
    assert_close(evaluated(loaded(tmp_path, source), arrays), arrays)


def test_a_table_of_distances_without_buckets_must_fit_the_reach(tmp_path):
    with pytest.raises(StepError, match=r"has max_relative_positions: 24, but .* shows 12"):
        planned(tmp_path, copied(HF["deberta-v2-model"], tmp_path, position_buckets=-1))


@pytest.mark.parametrize("kinds", [None, ["full_attention", "sliding_attention"]], ids=["counted", "listed"])
def test_qwens_count_of_global_layers_is_assumed_only_where_it_is_read(kinds, tmp_path):
    source, notes = copied(HF["qwen2-model"], tmp_path, layer_types=kinds, max_window_layers=None), []
    plan_model(loaded(tmp_path, source).folder, notes.append)
    assert any("using max_window_layers: 28 " in note for note in notes) == (kinds is None)


def test_gemmas_rope_parameters_can_be_set_only_where_transformers_reads_them(tmp_path):
    patch = {"rope_parameters": {"full_attention": {"rope_theta": 5.0}}}
    with pytest.raises(StepError, match="has no effect") as error:
        loaded(tmp_path, HF["gemma3_text-model"], patch)
    assert "rope_theta" in error.value.hint
    blocks = plan_model(loaded(tmp_path, HF["gemma3_text-v5"], patch).folder, print).encoder.blocks
    assert blocks[1].attention.rotary.frequencies == pytest.approx(5.0 ** (-np.arange(4) / 4))


def test_a_deberta_that_scores_no_kind_of_distance_is_plain_attention(tmp_path):
    blocks = planned(tmp_path, variant("deberta-without-kinds-of-distance", tmp_path)).encoder.blocks
    assert [block.attention.biases for block in blocks] == [(), ()]


@pytest.mark.parametrize(
    ("name", "left_out", "theta"),
    [
        # `default_theta` of their config classes in transformers 5.27.
        ("nomic_bert-model", "rope_parameters", 1000),
        ("gte-model", "rope_parameters", 160_000),
        ("modernbert-v5", "rope_parameters", 10_000),  # Its first layer is a local one.
        ("new-sequence", "rope_scaling", 20),  # Its own, unscaled.
    ],
)
def test_rotary_positions_where_the_config_is_silent(name, left_out, theta, tmp_path):
    block = planned(tmp_path, copied(HF[name], tmp_path, **{left_out: None})).encoder.blocks[0]
    assert block.attention.rotary.frequencies == pytest.approx(theta ** (-np.arange(4) / 4))


@pytest.mark.parametrize(
    ("buckets", "table", "message"),
    [
        (9, np.ones((18, 16), np.float32), "buckets: 9 and .* not implemented"),
        (2, np.ones((4, 16), np.float32), "buckets: 2 and .* not implemented"),
        (12, None, "asks for .*rel_embeddings"),
    ],
    ids=["odd", "too few", "no table"],
)
def test_deberta_needs_a_table_for_an_even_number_of_buckets(buckets, table, message, tmp_path):
    source = copied(HF["deberta-v2-model"], tmp_path, position_buckets=buckets)
    change_tensors(source / "model.safetensors", {"encoder.rel_embeddings.weight": table})
    with pytest.raises(StepError, match=message):
        planned(tmp_path, source)


def test_the_theta_of_gtes_own_code_where_the_config_is_silent(tmp_path):
    source = copied(HF["new-sequence"], tmp_path, rope_scaling=None, rope_theta=None)
    rotary = planned(tmp_path, source).encoder.blocks[0].attention.rotary
    assert rotary.frequencies == pytest.approx(10_000 ** (-np.arange(4) / 4))


def test_t5_needs_an_exact_bucket_on_each_side(tmp_path):
    source = copied(HF["t5-model"], tmp_path, relative_attention_num_buckets=2)
    name = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    change_tensors(source / "model.safetensors", {name: load_file(source / "model.safetensors")[name][:2]})
    with pytest.raises(StepError, match="does not suit 2 buckets"):
        planned(tmp_path, source)


def test_qwens_window_can_be_set_only_while_it_is_in_use(tmp_path):
    with pytest.raises(StepError, match="has no effect") as error:
        loaded(tmp_path, HF["qwen3-model"], {"sliding_window": 2})
    assert "use_sliding_window" in error.value.hint


def test_a_null_window_of_qwens_is_no_window(tmp_path):
    source = copied(HF["qwen2-model"], tmp_path, layer_types=None)
    edit(source / "config.json", lambda config: config | {"sliding_window": None})
    assert [block.attention.window for block in planned(tmp_path, source).encoder.blocks] == [None, None]


def test_qwens_window_where_the_config_is_silent(tmp_path):
    window = json.loads((FIXTURES / "config-keys/transformers-5.27.json").read_text())["qwen2"][
        "sliding_window"
    ]
    blocks = planned(tmp_path, copied(HF["qwen2-model"], tmp_path, sliding_window=None)).encoder.blocks
    assert blocks[1].attention.window + 1 == window  # transformers counts the token itself.


def test_a_decoders_token_classifier_does_not_classify_texts(tmp_path):
    source = copied(HF["llama-token"], tmp_path, architectures=["LlamaForSequenceClassification"])
    with pytest.raises(StepError, match="bias is a token classifier's"):
        planned(tmp_path, source)
