"""The options of `patch_config`."""

import json
from typing import Any, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from engine import Json, Options


class PatchConfigOptions(Options):
    set: dict[str, Any] = Field(default_factory=dict, examples=[{"use_task_id": True}])
    """Keys to add or replace, in the checkpoint's own key names, such as `use_task_id: true`."""
    unset: list[str] = Field(default_factory=list, examples=[["intermediate_size"]])
    """Keys to remove. One that the model needs is then filled in from the weights or by default."""

    @field_validator("set")
    @classmethod
    def _as_json(cls, values: Json) -> Json:
        for key, value in values.items():
            if value is None:
                raise ValueError(f"{key} has no value. To remove it, list it under `unset`")
        if isinstance(labels := values.get("id2label"), dict | list):
            # Asking for text makes the engine give a label such as `no` or `1.10` as it was typed.
            TypeAdapter(dict[str, dict[Any, str] | list[str]]).validate_python({"id2label": labels})
        try:
            as_json: Json = json.loads(json.dumps(values, allow_nan=False))
        except (TypeError, ValueError):
            raise ValueError("a config holds only numbers, text, true, false, lists and mappings") from None
        return as_json

    @model_validator(mode="after")
    def _no_key_twice(self) -> Self:
        if both := [key for key in self.unset if key in self.set]:
            raise ValueError(f"{both[0]} is under both `set` and `unset`. Remove one")
        return self
