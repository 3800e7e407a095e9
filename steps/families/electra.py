"""ELECTRA, whose embeddings may be narrower than its blocks."""

from dataclasses import replace
from functools import partial

from steps.checkpoint.keys import HARMLESS
from steps.checkpoint.naming import modules
from steps.families import bert

_NAMING = bert.NAMING.without(*bert.POOLER).plus(
    {
        **bert.TWO_LAYER_CLASSIFIER,
        "word_head.bias": ("generator_lm_head.bias",),
        "decoder": ("generator_lm_head.weight",),
        **modules({"projection": "{p}embeddings_project"}),
        **modules({"word_head.transform": "generator_predictions.dense"}),
        **modules({"word_head.norm": "generator_predictions.LayerNorm"}),
    }
)

FAMILIES = {
    ("huggingface", "electra"): replace(
        bert.BERT,
        naming=_NAMING,
        harmless=HARMLESS | bert.SUMMARY_KEYS,
        pooled=partial(bert.pre_classifier, "gelu"),
        words=partial(bert.word_head, "gelu"),
    )
}
