"""Where an adapter's base model comes from, when `base` does not say."""

from contextlib import suppress
from dataclasses import replace
from posixpath import normpath

from engine import Json, PinContext, StepError
from steps.load.adapter import AdapterFiles, adapter_in
from steps.load.options import HUB, REPOSITORY, LoadOptions
from steps.sources.checkpoints.adapter_config import ADAPTER_CONFIG, Base, read_base


def hub_base(options: LoadOptions, pin: Json, context: PinContext) -> Base | None:
    """The hub model that the source's adapter names. `pin` is the source's own."""
    with suppress(StepError):  # The step reports it.
        if "commit" in pin:
            return _of_hub_adapter(pin["repository"], pin["commit"], options.file, context)
        if not options.stated_local_base():
            return _on_hub(options.local_adapter())
    return None


def unknown_base(adapter: AdapterFiles) -> StepError:
    named = read_base(adapter.config).base_model_name_or_path
    said = f'names "{named}" as its base, which was not found' if named else "names no base"
    return StepError(
        f"the source is an adapter, and its {ADAPTER_CONFIG} {said}",
        hint="Give `base` the model that it was trained on: a folder, or hf:owner/name. "
        "An adapter in an archive always needs that.",
        option="source",
    )


def _on_hub(adapter: AdapterFiles | None) -> Base | None:
    if adapter is None or adapter.has_base:
        return None
    base = read_base(adapter.config)
    return base if REPOSITORY.fullmatch(f"{HUB}{base.base_model_name_or_path or ''}") else None


def _of_hub_adapter(repository: str, commit: str, file: str | None, context: PinContext) -> Base | None:
    """The hub's client is slow to import, so a commit is looked into only once."""
    from steps.sources.fetch.records import recall, remember

    subject = f"the base of hf:{repository}@{commit}/{file or ''}"
    if (known := recall(context, subject)) is None:
        from steps.sources.fetch.hub_files import hub_files

        files = hub_files(repository, commit, context, "source")
        base = _on_hub(adapter_in(replace(files, named=file and normpath(file))))
        remember(context, subject, known := base.model_dump() if base else {})
    return Base(**known) if known else None
