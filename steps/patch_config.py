"""Change a checkpoint's config, and check it against the weights."""

import json
from typing import Any, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from engine import Context, Json, Options, StepError, did_you_mean, link, step
from steps.artifacts import Checkpoint
from steps.checkpoint import is_encoder, store
from steps.checkpoint.config import KEYS, UNSUPPORTED, Config
from steps.checkpoint.families import LIBRARY_NAMES
from steps.checkpoint.resolve import resolve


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


@step()
def patch_config(checkpoint: Checkpoint, options: PatchConfigOptions, context: Context) -> Checkpoint:
    """Set or remove config keys, fill in those that are missing, and check all against the weights."""
    if not is_encoder(checkpoint.folder):
        raise StepError("a model loaded with `layer` has no config to patch", hint="Remove this step.")
    contents = store.read_contents(checkpoint.folder)
    original = Config(store.read_config(checkpoint.folder), contents.family, contents.config_name)
    for key in options.unset:
        if key not in original.values:
            hint = did_you_mean(key, original.values)
            raise StepError(f'{original.name} has no key "{key}" to unset', hint=hint, option="unset")
    kept = {key: value for key, value in original.values.items() if key not in options.unset}
    patched = Config(kept | options.set, contents.family, f"the patched {original.name}")
    for key in options.set:
        _check_key(key, original, patched, contents, context)

    changed = bool(options.set or options.unset)
    named = contents.model_copy(update={"config_name": patched.name}) if changed else contents
    config = resolve(named, patched.values, context.note).config
    if "task_id" in options.set and not config.get("use_task_id"):
        hint = "Set use_task_id: true as well, or remove task_id."
        raise StepError("task_id has no effect while use_task_id is off", hint=hint, option="set")

    store.write_config(context.out, config.values)
    for path in checkpoint.folder.iterdir():
        if path.name != store.CONFIG_FILE:
            link(path, context.out / path.name)
    filled = {key: {"value": config.values[key], "reason": why} for key, why in config.reasons.items()}
    context.findings.details = {"set": options.set, "unset": options.unset, "filled": filled}
    counts = {"set": len(options.set), "unset": len(options.unset), "filled in": len(filled)}
    done = [f"{count} {verb}" for verb, count in counts.items() if count]
    context.findings.summary = ", ".join(done) or "agrees with the weights"
    return Checkpoint(context.out)


def _check_key(
    key: str, original: Config, patched: Config, contents: store.Contents, context: Context
) -> None:
    """Setting a key must have an effect, or be seen to have none."""

    def refuse(message: str, hint: str) -> StepError:
        return StepError(message, hint=hint, option="set")

    family = contents.family
    meanings = {own: name for name in KEYS for own in (name, *family.spellings.get(name, ()))}
    meaning = meanings.get(key)
    if meaning is None:
        if key not in original.values and key not in UNSUPPORTED:
            hint = did_you_mean(key, [*map(original.spelling, KEYS), *original.values])
            raise refuse(f'"{key}" is neither in {original.name} nor a key that export reads', hint)
        if key not in UNSUPPORTED:
            context.note(f"{key} was set, but it has no effect on the exported model")
    elif patched.spelling(meaning) != key:
        raise refuse(f"{key} has no effect on this checkpoint", f'Set "{patched.spelling(meaning)}" instead.')
    elif meaning in family.fixed and patched.written(meaning) != family.fixed[meaning]:
        library = LIBRARY_NAMES[contents.library]
        raise refuse(
            f"{library} ignores {key} for {contents.model_type} models, and so does export", "Remove it."
        )
    elif meaning == "model_type" and patched.get(meaning) != contents.model_type:
        raise refuse(
            f"the weights were already read as {contents.model_type}",
            "To read them as another family, give load a corrected `config`.",
        )
