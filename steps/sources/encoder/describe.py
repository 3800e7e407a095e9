"""What a config says of a model whose weights we do not read: an ONNX file or an inference program."""

from dataclasses import replace

from engine import Json, StepError
from steps.artifacts import EncoderInfo, ProblemType
from steps.checkpoint.config import Config, flatten, model_type_of
from steps.checkpoint.resolve import encoder_info
from steps.families import families
from steps.sources.encoder import heads
from steps.tasks import task_named


def describe_config(values: Json) -> tuple[EncoderInfo, list[str] | None, ProblemType | None]:
    """The encoder's sizes, and the labels and problem type of its head if that has any."""
    values = flatten(values)
    model_type = model_type_of(values)
    # ERNIE's own configs name no type, and other models mostly spell their keys as BERT does.
    unknown = replace(families()["fluid", "ernie"], fixed={})
    family = families().get(("huggingface", model_type or "")) or families().get(
        ("paddlenlp", model_type or "")
    )
    config = Config(dict(values), family or unknown, "the config")
    if family is None:  # It may mean something else by a key, such as a list of head counts.
        for key in unknown.keys:
            try:
                config.written(key)
            except StepError:
                del config.values[config.spelling(key)]
    task = heads.stated_task(config)
    labels = heads.stated_labels(config) if task is None or task_named(task).has_labels else None
    return encoder_info(config, model_type), labels, config.get("problem_type")
