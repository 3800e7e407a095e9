"""`paddle.static.save` of a PaddleNLP model, whose variables are only numbered: `linear_7.w_0`.

Paddle numbers each kind of layer in the order of creation, and PaddleNLP's order is fixed. A gap in the
numbers is a missing weight, so none can take another's place.
"""

import re
from collections.abc import Collection

from engine import StepError
from steps.checkpoint.config import Config
from steps.sources.checkpoints.recognise import Match

_VARIABLE = re.compile(r"(embedding|linear|layer_norm)_([0-9]{1,4})\.[wb]_0")
_LINEARS = ("query", "key", "value", "attention_out", "expand", "contract")
_NORMS = ("attention_norm", "output_norm")
# By the ending of the model's class.
_HEAD_LINEARS = {
    ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"): ("classifier",),
    ("UIE", "UIEM"): ("start_head", "end_head"),
    ("ForMaskedLM",): ("word_head.transform", "word_head"),
}


def are_numbered(names: Collection[str]) -> bool:
    return {match[1] for match in map(_VARIABLE.fullmatch, names) if match} >= {"embedding", "layer_norm"}


def match_numbers(names: Collection[str], config: Config) -> Match:
    # PaddleNLP cannot build these in a static graph either.
    if "pre_classifier.weight" in config.family.naming.names:
        raise StepError(
            f"the variables are only numbered, and their order is not known for {config.name}'s family",
            hint="Save the model with `save_pretrained`.",
        )
    layers = config.get("num_hidden_layers")
    if layers is None or layers > len(names):
        raise StepError(
            f"the variables are only numbered, so {config.name} must give their num_hidden_layers",
            hint="Give load the config that the model was built from.",
        )
    numbers: dict[str, list[int]] = {}
    for match in filter(None, map(_VARIABLE.fullmatch, names)):
        numbers.setdefault(match[1], []).append(int(match[2]))

    expected = {}
    for kind, modules in _creation_order(config, layers).items():
        # The numbers start above 0 if the process built another model first.
        for number, module in enumerate(modules, min(numbers.get(kind, [0]))):
            if kind == "embedding":
                expected[module] = f"{kind}_{number}.w_0"
            else:
                expected |= {
                    f"{module}.weight": f"{kind}_{number}.w_0",
                    f"{module}.bias": f"{kind}_{number}.b_0",
                }
    # Tying leaves the decoder's own, untrained, weight in the program.
    if (decoder := expected.pop("word_head.weight", None)) and config.get("tie_word_embeddings") is False:
        expected["decoder"] = decoder
    others = [name for name in names if name not in expected.values()]
    foreign = _unaccounted([name for name in others if name.endswith(".w_0") and name != decoder], config)
    return Match(
        prefix="",
        layers=layers,
        names={name: own for name, own in expected.items() if own in names},
        missing=[f"{own} ({name})" for name, own in expected.items() if own not in names],
        foreign=foreign,
        unused=[name for name in others if name not in foreign],
    )


def _unaccounted(left_over: list[str], config: Config) -> list[str]:
    """Those that show that the model is not the config's, so that the numbers may mean something else."""
    numbered = [name for name in left_over if _VARIABLE.fullmatch(name)]
    if _head_linears(config):
        return numbered
    # A head that we do not read may bring linear layers and one LayerNorm.
    others = [name for name in numbered if not name.startswith("linear_")]
    return [] if len(others) == 1 and others[0].startswith("layer_norm_") else others


def _head_linears(config: Config) -> tuple[str, ...]:
    return next((head for endings, head in _HEAD_LINEARS.items() if config.model_class.endswith(endings)), ())


def _creation_order(config: Config, layers: int) -> dict[str, list[str]]:
    known, head = config.family.naming.names, _head_linears(config)
    tables = ["words", "positions"]
    if "token_types" in known and config.get("type_vocab_size") != 0:
        tables.append("token_types")
    if "task_types" in known and config.get("use_task_id"):
        tables.append("task_types")
    linears = [f"layers.{i}.{name}" for i in range(layers) for name in _LINEARS]
    norms = ["embedding_norm", *(f"layers.{i}.{name}" for i in range(layers) for name in _NORMS)]
    linears += ["pooler", *head]
    if "word_head" in head:
        norms.append("word_head.norm")
    return {"embedding": tables, "linear": linears, "layer_norm": norms}
