"""Change a checkpoint's config, and check it against the weights."""

from engine import Context, StepError, did_you_mean, link
from steps.artifacts import Checkpoint
from steps.checkpoint import store
from steps.checkpoint.config import LIBRARY_NAMES, Config
from steps.checkpoint.resolve import resolve
from steps.families import families
from steps.patch_config.options import PatchConfigOptions
from steps.sources.encoder.heads import check_labels
from steps.sources.encoder.plan import open_checkpoint
from steps.sources.original import add_patch


def patch(checkpoint: Checkpoint, options: PatchConfigOptions, context: Context) -> Checkpoint:
    if not store.is_encoder(checkpoint.folder):
        raise StepError("a model loaded with `layer` has no config to patch", hint="Remove this step.")
    contents = store.read_contents(checkpoint.folder)
    family = families()[contents.library, contents.model_type]
    original = Config(store.read_config(checkpoint.folder), family, contents.config_name)
    for key in options.unset:
        if key not in original.values:
            hint = did_you_mean(key, original.values)
            raise StepError(f'{original.name} has no key "{key}" to unset', hint=hint, option="unset")
    kept = {key: value for key, value in original.values.items() if key not in options.unset}
    patched = Config(kept | options.set, family, f"the patched {original.name}")
    for key in options.set:
        _check_key(key, original, patched, contents, context)

    config = patched if options.set or options.unset else original
    opened = open_checkpoint(checkpoint.folder, context.note, config)
    resolve(opened)
    check_labels(opened)
    if "task_id" in options.set and not config.get("use_task_id"):
        hint = "Set use_task_id: true as well, or remove task_id."
        raise StepError("task_id has no effect while use_task_id is off", hint=hint, option="set")

    store.write_config(context.out, config.values)
    for path in checkpoint.folder.iterdir():
        if path.name != store.CONFIG_FILE:
            link(path, context.out / path.name)
    add_patch(context.out, options.set, options.unset)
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

    family = original.family
    inert = family.unsupported.keys() | family.harmless
    meanings = {own: name for name in family.keys for own in (name, *family.spellings.get(name, ()))}
    meaning = meanings.get(key)
    if meaning is None:
        if key not in original.values and key not in inert:
            hint = did_you_mean(key, [*map(original.spelling, family.keys), *original.values])
            raise refuse(f'"{key}" is neither in {original.name} nor a key that export reads', hint)
        if key not in family.unsupported:
            context.note(f"{key} was set, but it has no effect on the exported model")
    elif (read := family.overruled(patched).get(key, patched.spelling(meaning))) != key:
        raise refuse(f"{key} has no effect on this checkpoint", f'Set "{read}" instead.')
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
