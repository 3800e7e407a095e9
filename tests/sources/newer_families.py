"""Random configs of the families that are not BERT under other names, for with_transformers.py."""

_FLAG = [True, False]
_SEQUENCE, _TOKEN, _SPAN, _WORD = (
    f"For{name}"
    for name in ("SequenceClassification", "TokenClassification", "QuestionAnswering", "MaskedLM")
)
# Each family's heads, beside the bare model.
IN_BOTH = {
    **dict.fromkeys(["albert", "deberta-v2", "roformer"], (_SEQUENCE, _TOKEN, _SPAN, _WORD)),
    **dict.fromkeys(["llama", "qwen2", "qwen3"], (_SEQUENCE, _TOKEN, _SPAN)),
    "ernie4_5": (),
    "gemma3_text": (_SEQUENCE,),
    "t5": (_TOKEN,),
}
ONLY_IN_5 = dict.fromkeys(["eurobert", "gte", "nomic_bert"], (_SEQUENCE, _TOKEN, _WORD))
WITH_TYPES = ("albert", "deberta-v2", "gte", "nomic_bert", "roformer")


def _rope(dice):
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 3.0, "original_max_position_embeddings": 16}
    scalings = [{"rope_type": kind, "factor": 2.5} for kind in ("linear", "linear", "dynamic")]
    return dice.some(
        0.4,
        rope_theta=[30.0, 900.0],
        rope_scaling=[*scalings, {"rope_type": "llama3", "factor": 4.0, **bands}],
    )


def _decoder(family, dice, is_5):
    values = {
        "num_attention_heads": 4,
        "num_key_value_heads": dice.choice([1, 2, 4]),
        "head_dim": dice.choice([2, 6]),
    }
    values |= _rope(dice) | dice.some(
        0.3, attention_bias=_FLAG, mlp_bias=_FLAG, use_bias=_FLAG, rms_norm_eps=[1e-2]
    )
    window = {"sliding_window": dice.choice([3, 8]), "num_hidden_layers": 3}
    if family == "gemma3_text":
        values |= window | dice.some(0.5, use_bidirectional_attention=[True], query_pre_attn_scalar=[3])
        return values | dice.some(0.6, sliding_window_pattern=[2], rope_local_base_freq=[8.0])
    if family == "eurobert":
        return values | dice.some(0.6, classifier_pooling=["bos", "mean"])
    if family.startswith("qwen"):
        values |= window | {"use_sliding_window": dice.chance(0.5), "max_window_layers": dice.choice([0, 2])}
    return values | dice.some(0.3 * is_5, is_causal=_FLAG)


def _deberta(dice):
    values = {"relative_attention": dice.chance(0.8), "type_vocab_size": dice.choice([0, 2])}
    values |= dice.some(0.8, pos_att_type=["c2p", "p2c", "p2c|c2p"], position_buckets=[-1, 4, 10, 16])
    values |= dice.some(0.5, share_att_key=_FLAG, position_biased_input=_FLAG, norm_rel_ebd=["layer_norm"])
    values |= dice.some(0.3, max_relative_positions=[12, 21], legacy=_FLAG, pooler_hidden_act=["tanh"])
    return values | dice.some(0.05, conv_kernel_size=[3])


def settings_of(family, dice, is_5):
    """What it adds to a BERT's config."""
    match family:
        case "albert":
            groups = dice.choice([1, 2, 3])
            return {
                "embedding_size": dice.choice([4, 8]),
                "num_hidden_layers": 5,
                "num_hidden_groups": groups,
            }
        case "deberta-v2":
            return _deberta(dice)
        case "roformer":
            return dice.some(0.5, embedding_size=[4]) | dice.some(0.1, rotary_value=[True])
        case "gte" | "nomic_bert":
            return _rope(dice) | {"type_vocab_size": dice.choice([0, 2]) if family == "gte" else 2}
        case "t5":
            values = {
                "d_ff": 12,
                "d_kv": dice.choice([2, 5]),
                "relative_attention_num_buckets": dice.choice([7, 16]),
            }
            kinds = ["gated-gelu", "gelu", "gated-silu"]
            return values | dice.some(0.6, feed_forward_proj=kinds, relative_attention_max_distance=[16, 27])
    return _decoder(family, dice, is_5)
