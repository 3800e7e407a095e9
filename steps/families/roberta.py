"""RoBERTa, XLM-R and CamemBERT."""

from dataclasses import replace
from functools import partial

from steps.checkpoint.keys import UNSUPPORTED
from steps.checkpoint.naming import Names, modules
from steps.families import bert

HEADS: Names = {
    **bert.TWO_LAYER_CLASSIFIER,
    **modules({"word_head.transform": "lm_head.dense", "word_head.norm": "lm_head.layer_norm"}),
    "word_head.bias": ("lm_head.decoder.bias", "lm_head.bias"),
    "decoder": ("lm_head.decoder.weight",),
}

ROBERTA = replace(
    bert.BERT,
    naming=bert.NAMING.plus(HEADS),
    defaults=bert.DEFAULTS | {"pad_token_id": 1},
    positions="skip_padding",
    pooled=partial(bert.pre_classifier, "tanh"),
    words=partial(bert.word_head, "gelu"),
)
# Up to PaddleNLP 2.4, RoBERTa classified through its pooler and numbered positions by its vocabulary.
_OLDER = replace(bert.PADDLENLP, fixed=bert.TANH_POOLER, zero_pad_row=True)
FAMILIES = {
    **{("huggingface", name): ROBERTA for name in ("roberta", "xlm-roberta", "camembert")},
    ("paddlenlp", "roberta"): replace(
        ROBERTA,
        naming=bert.PADDLENLP_NAMING.plus(HEADS),
        spellings=bert.PADDLENLP.spellings,
        defaults=bert.DEFAULTS,
        zero_pad_row=True,
    ),
    ("paddlenlp", "roberta-2.4"): _OLDER,
    ("paddlenlp", "roberta-2.4-bpe"): replace(
        _OLDER,
        defaults=ROBERTA.defaults,
        first_position=2,
        unsupported={**UNSUPPORTED, "pad_token_id": (1, "positions that start after another pad id")},
    ),
}
