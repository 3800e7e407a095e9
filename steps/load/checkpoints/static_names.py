"""`paddle.static.save` of a PaddleNLP model, whose variables are only numbered: `linear_7.w_0`.

Paddle numbers each kind of layer in the order of creation, and PaddleNLP's order is fixed. A gap in the
numbers is a missing weight, so none can take another's place.
"""

import re
from collections.abc import Collection

from engine import StepError
from steps.common.encoder.config import Config
from steps.common.encoder.tasks import stated_task
from steps.load.checkpoints.recognise import Match

_VARIABLE = re.compile(r"(embedding|linear|layer_norm|transposed_linear)_([0-9]{1,4})\.[wb]_0")
_LINEARS = ("query", "key", "value", "attention_out", "expand", "contract")
_NORMS = ("attention_norm", "output_norm")


def are_numbered(names: Collection[str]) -> bool:
    return {match[1] for match in map(_VARIABLE.fullmatch, names) if match} >= {"embedding", "layer_norm"}


def match_numbers(names: Collection[str], config: Config) -> Match:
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
                weight = "decoder" if kind == "transposed_linear" else f"{module}.weight"
                expected |= {weight: f"{kind}_{number}.w_0", f"{module}.bias": f"{kind}_{number}.b_0"}
    if expected.get("decoder") not in names:
        expected.pop("decoder", None)  # It is tied to the word embedding.
    others = [name for name in names if name not in expected.values()]
    # A head may bring linear layers and one LayerNorm. More is encoder that the config does not account for.
    foreign = [
        name for name in others if name.startswith(("embedding_", "layer_norm_")) and name.endswith(".w_0")
    ]
    if len(foreign) == 1 and foreign[0].startswith("layer_norm_"):
        foreign = []
    return Match(
        prefix="",
        layers=layers,
        names={name: own for name, own in expected.items() if own in names},
        missing=[f"{own} ({name})" for name, own in expected.items() if own not in names],
        foreign=foreign,
        unused=[name for name in others if name not in foreign],
    )


def _creation_order(config: Config, layers: int) -> dict[str, list[str]]:
    known, task = config.family.naming.names, stated_task(config)
    tables = ["words", "positions"]
    if "token_types" in known and config.get("type_vocab_size") != 0:
        tables.append("token_types")
    if "task_types" in known and config.get("use_task_id"):
        tables.append("task_types")
    linears = [f"layers.{i}.{name}" for i in range(layers) for name in _LINEARS]
    norms = ["embedding_norm", *(f"layers.{i}.{name}" for i in range(layers) for name in _NORMS)]
    decoders = []
    two_layer_head = config.family.pre_classifier_activation
    if not two_layer_head or task in ("feature-extraction", None):
        linears.append("pooler")
    if task == "text-classification" and two_layer_head:
        linears += ["pre_classifier", "sequence_head"]
    elif task in ("text-classification", "token-classification", "question-answering"):
        linears.append("classifier")
    elif task == "information-extraction":
        linears += ["start_head", "end_head"]
    elif task == "fill-mask":
        linears.append("word_head.transform")
        norms.append("word_head.norm")
        decoders.append("word_head")
    return {"embedding": tables, "linear": linears, "layer_norm": norms, "transposed_linear": decoders}
