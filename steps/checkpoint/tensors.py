"""The canonical tensors and their shapes, by the names of their axes.

`{i}` stands for a layer's number. Every linear weight is [in, out].
"""

import re

Shapes = dict[str, tuple[str, ...]]


def _linear(name: str, inputs: str, outputs: str) -> Shapes:
    return {f"{name}.weight": (inputs, outputs), f"{name}.bias": (outputs,)}


def _norm(name: str, width: str) -> Shapes:
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


# Of the tensors in a part that its library has, a checkpoint has all or none.
PARTS: dict[str, Shapes] = {
    "embeddings": {
        "words": ("vocabulary", "embedding"),
        "positions": ("positions", "embedding"),
        **_norm("embedding_norm", "embedding"),
    },
    "token_types": {"token_types": ("token types", "embedding")},
    "task_types": {"task_types": ("task types", "embedding")},
    "projection": _linear("projection", "embedding", "hidden"),
    "relative_bias": {"relative_bias": ("buckets", "heads")},
    "distances": {"distances": ("distances", "hidden")},
    "distance_norm": _norm("distance_norm", "hidden"),
    "sinusoids": {"sinusoids": ("positions", "head")},
    "layers": {
        **_linear("layers.{i}.query", "hidden", "attention {i}"),
        **_linear("layers.{i}.key", "hidden", "keys {i}"),
        **_linear("layers.{i}.value", "hidden", "keys {i}"),
        **_norm("layers.{i}.query_norm", "head"),
        **_norm("layers.{i}.key_norm", "head"),
        **_linear("layers.{i}.distance_query", "hidden", "attention {i}"),
        **_linear("layers.{i}.distance_key", "hidden", "attention {i}"),
        **_linear("layers.{i}.attention_out", "attention {i}", "hidden"),
        **_norm("layers.{i}.attention_norm", "hidden"),
        **_linear("layers.{i}.gate", "hidden", "intermediate {i}"),
        **_linear("layers.{i}.expand", "hidden", "intermediate {i}"),
        **_linear("layers.{i}.contract", "intermediate {i}", "hidden"),
        **_norm("layers.{i}.output_norm", "hidden"),
        **_norm("layers.{i}.attention_result_norm", "hidden"),
        **_norm("layers.{i}.output_result_norm", "hidden"),
    },
    "final_norm": _norm("final_norm", "hidden"),
    "neck": {**_linear("neck", "hidden", "hidden"), **_norm("neck_norm", "hidden")},
    "pooler": _linear("pooler", "hidden", "hidden"),
    # Libraries give this one name to heads of several tasks. The config's `architectures` says which it is.
    "classifier": _linear("classifier", "hidden", "labels"),
    "pre_classifier": _linear("pre_classifier", "hidden", "hidden"),
    "sequence_head": _linear("sequence_head", "hidden", "sequence labels"),
    "token_head": _linear("token_head", "hidden", "token labels"),
    "span_head": _linear("span_head", "hidden", "ends"),
    "extraction_head": {**_linear("start_head", "hidden", "one"), **_linear("end_head", "hidden", "one")},
    "word_head": {
        **_linear("word_head.transform", "hidden", "embedding"),
        **_norm("word_head.norm", "embedding"),
        "word_head.bias": ("vocabulary",),
    },
    "decoder": {"decoder": ("vocabulary", "embedding")},
}
FIXED_AXES = {"one": 1, "ends": 2}


def part_shapes(part: str, layers: int) -> Shapes:
    """A part's tensors, with the layers' numbers filled in."""
    return {
        name.format(i=i): tuple(axis.format(i=i) for axis in axes)
        for i in range(layers if part == "layers" else 1)
        for name, axes in PARTS[part].items()
    }


def template(name: str) -> str:
    return re.sub(r"^layers\.\d+", "layers.{i}", name)


def is_linear_weight(name: str) -> bool:
    return name.endswith(".weight") and "norm" not in name
