"""ERNIE-M and UIE-M, in PaddleNLP."""

from dataclasses import replace

from steps.families import bert

FAMILIES = {
    ("paddlenlp", "ernie_m"): replace(
        bert.PADDLENLP,
        naming=bert.PADDLENLP_NAMING.without("token_types"),
        defaults=bert.DEFAULTS | {"pad_token_id": 1},
        fixed=bert.TANH_POOLER | {"layer_norm_eps": 1e-5, "intermediate_size": None},
        first_position=2,
    )
}
