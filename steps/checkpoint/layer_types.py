"""Which layers attend within a window."""

from typing import Literal

from engine import StepError
from steps.checkpoint.config import Config

LayerType = Literal["full_attention", "sliding_attention"]
LAYER_TYPES = (list[LayerType], "a list of full_attention and sliding_attention")


def stated_type(config: Config, number: int) -> LayerType | None:
    """By `layer_types`, if the config has that."""
    kinds: list[LayerType] | None = config.get("layer_types")
    if kinds is not None and len(kinds) != (layers := config.get("num_hidden_layers")):
        raise StepError(f"{config.says('layer_types')}, for {layers} layers", hint=config.fix("layer_types"))
    return kinds[number] if kinds else None
