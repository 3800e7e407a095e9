"""What a config says of a model whose weights we do not read: an ONNX file or an inference program."""

from dataclasses import replace

from engine import Json, StepError
from steps.artifacts import EncoderInfo, ProblemType
from steps.checkpoint import tasks
from steps.checkpoint.config import KEYS, Config, flatten, model_type_of
from steps.checkpoint.families import FAMILIES
from steps.checkpoint.resolve import encoder_info


def describe_config(values: Json) -> tuple[EncoderInfo, list[str] | None, ProblemType | None]:
    """The encoder's sizes, and the labels and problem type of its head if that has any."""
    values = flatten(values)
    model_type = model_type_of(values)
    # ERNIE's own configs name no type, and other models mostly spell their keys as BERT does.
    unknown = replace(FAMILIES["fluid", "ernie"], fixed={})
    family = FAMILIES.get(("huggingface", model_type or "")) or FAMILIES.get(("paddlenlp", model_type or ""))
    config = Config(dict(values), family or unknown, "the config")
    if family is None:  # It may mean something else by a key, such as a list of head counts.
        for key in KEYS:
            try:
                config.written(key)
            except StepError:
                del config.values[config.spelling(key)]
    task = tasks.stated_task(config)
    labels = tasks.stated_labels(config) if task in (*tasks.LABELLED, None) else None
    return encoder_info(config, model_type), labels, config.get("problem_type")
