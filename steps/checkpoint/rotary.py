"""Rotary positions, as the configs of transformers 4 and 5 state them."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from engine import StepError
from steps.checkpoint.config import DEFAULT_IN_TRANSFORMERS, Config
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import NUMBER, Keys, Unsupported
from steps.model.encoder import Attention, Linear, Rotary
from steps.model.tensor import Array, Tensor

Theta = Annotated[float, Field(gt=1, allow_inf_nan=False), NUMBER]
_Factor = Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER]


def _one_name_for_the_type(values: Any) -> Any:
    """Configs have `rope_type`, the older `type`, or both."""
    if not isinstance(values, dict) or "type" not in values:
        return values
    rest = {key: value for key, value in values.items() if key != "type"}
    return (
        rest | {"rope_type": values["type"]}
        if rest.get("rope_type", values["type"]) == values["type"]
        else values
    )


class Rope(BaseModel, extra="forbid"):
    """A `rope_parameters` or a `rope_scaling`."""

    rope_type: Literal["default", "linear", "llama3"] = "default"
    rope_theta: Theta | None = None
    factor: _Factor | None = None
    low_freq_factor: _Factor | None = None
    high_freq_factor: _Factor | None = None
    original_max_position_embeddings: _Factor | None = None
    partial_rotary_factor: Annotated[float, Field(ge=1, le=1)] = 1

    @model_validator(mode="after")
    def _is_complete(self) -> "Rope":
        low, high = self.low_freq_factor, self.high_freq_factor
        has_bands = low and high and low < high and self.original_max_position_embeddings
        if (self.rope_type != "default" and not self.factor) or (
            self.rope_type == "llama3" and not has_bands
        ):
            raise ValueError
        return self


AnyRope = Annotated[Rope, BeforeValidator(_one_name_for_the_type)]
THETA = (Theta, "a number above 1")
ROPE = (AnyRope, "rotary positions of the type default, linear or llama3, with all their factors")
ROPE_KEYS: Keys = {"rope_theta": THETA, "rope_scaling": ROPE, "rope_parameters": ROPE}
WHOLE_HEADS: Unsupported = {"partial_rotary_factor": (1, "channels that are not turned")}


def reads_parameters(config: Config, older: str = "rope_theta") -> bool:
    """transformers 4 ignores `rope_parameters`, yet saves it again with a model that it has trained."""
    return not (config.is_older and config.get(older) and config.spelling(older) not in config.reasons)


def overruled_ropes(config: Config) -> dict[str, str]:
    if not reads_parameters(config):
        return {"rope_parameters": config.spelling("rope_theta")}
    if config.get("rope_scaling"):
        return {"rope_parameters": "rope_scaling"}
    has_theta = getattr(config.get("rope_parameters"), "rope_theta", None)
    return {config.spelling("rope_theta"): "rope_parameters"} if has_theta else {}


def stated_rope(config: Config, default_theta: float) -> Rope:
    """For a model whose layers all turn alike."""
    rope = config.get("rope_scaling") or (reads_parameters(config) and config.get("rope_parameters"))
    return with_theta(rope or Rope(), config, "rope_theta", default_theta)


def with_theta(rope: Rope, config: Config, key: str, default: float) -> Rope:
    if rope.rope_theta:
        return rope
    config.fill(key, default, DEFAULT_IN_TRANSFORMERS)
    return rope.model_copy(update={"rope_theta": config.get(key)})


def turned(attention: Attention, checkpoint: OpenCheckpoint, rope: Rope) -> Attention:
    config, size = checkpoint.config, attention.head_size
    if size % 2:
        message = f"{config.says('num_attention_heads')}, so a head has {size} channels, which do not pair up"
        raise StepError(message, hint=config.fix("num_attention_heads"))
    return replace(attention, rotary=Rotary(tuple(_frequencies(rope, size).tolist()), checkpoint.positions))


def _frequencies(rope: Rope, size: int) -> Array:
    """Each step in float32, as in transformers: at position 8,000 a last bit is a visible angle."""
    assert rope.rope_theta
    powers = [math.pow(rope.rope_theta, np.float32(i / size)) for i in range(0, size, 2)]
    plain: Array = 1 / np.array(powers, np.float32)
    if rope.rope_type == "default":
        return plain
    assert rope.factor
    if rope.rope_type == "linear":
        return plain / rope.factor
    # Llama 3 slows the long waves, keeps the short ones, and blends those between.
    low, high, context = rope.low_freq_factor, rope.high_freq_factor, rope.original_max_position_embeddings
    assert low and high and context  # noqa: PT018
    kept = np.clip((context / (2 * math.pi / plain) - low) / (high - low), 0, 1)
    return np.asarray((1 - kept) * plain / rope.factor + kept * plain)


def from_pairs(attention: Attention) -> Attention:
    """For a library that turns neighbouring channels: reorders each head, which leaves the scores alone."""
    size = attention.head_size

    def reordered(tensor: Tensor) -> Tensor:
        order = np.arange(tensor.shape[-1]).reshape(-1, size // 2, 2).swapaxes(1, 2).ravel()
        return replace(tensor, read=lambda: tensor.read().take(order, axis=-1))

    query, key = (
        Linear(each.id, reordered(each.weight), each.bias and reordered(each.bias))
        for each in (attention.query, attention.key)
    )
    return replace(attention, query=query, key=key)
