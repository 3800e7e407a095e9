"""Pins and opens what the options of `load` name."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from engine import Context, Json, PinContext, StepError, did_you_mean, digest_file, link
from steps.files.damage import read_head
from steps.load.adapter import adapter_in, on_base
from steps.load.base import hub_base, unknown_base
from steps.load.needed import tokenizer_names
from steps.load.options import HUB, LoadOptions
from steps.sources.fetch.files import Files, files_beside, folder_files
from steps.text.files import copy_tokenizer_files, replace_tokenizer, tokenizer_files


def pin_sources(options: LoadOptions, context: PinContext) -> Json | None:
    """The exact version of each remote thing that the options name."""
    pin = _pin(options, context, "source")
    if isinstance(options.base, str):
        pin["base"] = _pin(LoadOptions(source=options.base), context, "base")
    elif options.base is None and (base := hub_base(options, pin, context)):
        pin["base"] = _pin_repository(str(base.base_model_name_or_path), base.revision, context, "base")
    if isinstance(options.tokenizer, str):
        pin["tokenizer"] = _pin_repository(options.tokenizer, None, context, "tokenizer")
    return pin or None


def _pin(options: LoadOptions, context: PinContext, option: str) -> Json:
    if isinstance(options.source, Path):
        return {}
    if options.source.startswith(HUB):
        return _pin_repository(options.source, options.revision, context, option)
    from steps.sources.fetch import http, web

    sha256 = options.sha256 or web.current_digest(options.source, context)
    return {"url": http.public(options.source), "sha256": sha256}


def open_model(options: LoadOptions, context: Context) -> tuple[Files, list[str]]:
    """The source's files. An adapter's lie among those of its base, and are named too."""
    pin = context.pin or {}
    files = open_source(options, pin, context)
    if options.layer or (adapter := adapter_in(files)) is None:
        if options.base:
            raise StepError(
                "`base` applies only to a PEFT adapter, and the source has no adapter_config.json",
                hint="Remove it.",
                option="base",
            )
        return files, []
    named = options.base or options.stated_local_base()
    if named is None and "base" in pin:
        named = HUB + pin["base"]["repository"]
    if named is None and not adapter.has_base:
        raise unknown_base(adapter)
    base = None
    if named:
        apart = replace(context, scratch=context.scratch / "base")
        base = open_source(LoadOptions(source=named), pin.get("base", {}), apart)
    origin = named if isinstance(named, str) and named.startswith(HUB) else "its base"
    context.note(f"the adapter is merged into {origin if named else 'the weights beside it'}")
    return on_base(adapter, base, context.scratch / "merged")


def open_source(options: LoadOptions, pin: Json, context: Context) -> Files:
    """The files of `source`, where `named` is the one that the options single out, if any."""
    source = options.source
    if isinstance(source, Path) and source.is_file():
        return _open_file(files_beside(source), options.sha256, options.file, context)
    if isinstance(source, str) and not source.startswith(HUB):
        from steps.sources.fetch import web

        path = context.scratch / "download" / web.file_name(source)
        link(web.fetch(source, pin["sha256"], context), path)
        files = replace(files_beside(path), label=pin["url"].rpartition("/")[0])
        return _open_file(files, None, options.file, context)
    files = folder_files(source) if isinstance(source, Path) else _open_repository(pin, context, "source")
    if options.file is None:
        return files
    files = _single_out(files, options.file)
    if files.named not in files.names and options.sha256 is None:
        return files
    return _open_file(files, options.sha256, None, context)


def copy_tokenizer(files: Files, own: Mapping[str, str], options: LoadOptions, context: Context) -> None:
    """Copy the tokenizer's files into the artifact, so that they travel with the model."""
    paths = {usual: files.fetch(name) for usual, name in own.items()}
    folder = context.out / "tokenizer"
    if isinstance(options.tokenizer, Path):
        replace_tokenizer(paths, tokenizer_files(options.tokenizer), options.tokenizer, folder, context.note)
    elif options.tokenizer:
        hub = _open_repository((context.pin or {})["tokenizer"], context, "tokenizer")
        stated = {usual: hub.fetch(name) for usual, name in tokenizer_names(hub).items()}
        replace_tokenizer(paths, stated, options.tokenizer, folder, context.note)
    else:
        copy_tokenizer_files(paths, folder)


def _open_repository(pin: Json, context: Context, option: str) -> Files:
    from steps.sources.fetch.hub_files import hub_files

    return hub_files(pin["repository"], pin["commit"], context, option)


def _pin_repository(address: str, revision: str | None, context: PinContext, option: str) -> Json:
    from steps.sources.fetch.hub_commit import current_commit

    repository = address.removeprefix(HUB)
    return {
        "repository": repository,
        "commit": current_commit(repository, revision or "main", context, option),
    }


def _open_file(files: Files, sha256: str | None, member: str | None, context: Context) -> Files:
    """Check the named file, and unpack it if it is an archive."""
    from steps.sources.fetch import archives

    assert files.named is not None
    path, label = files.fetch(files.named), files.describe(files.named)
    head = read_head(path, label)
    if sha256 and (found := digest_file(path)) != sha256:
        raise StepError(
            f"{label} has sha256 {found}, not {sha256}",
            hint="It is damaged or is another file. If you trust it, update `sha256`.",
            option="sha256",
        )
    if not archives.is_archive(files.named, head):
        if member:
            raise StepError(
                f"{label} is not an archive to choose a file from", hint="Remove `file`.", option="file"
            )
        return files
    unpacked = context.scratch / "archive"
    archives.unpack(path, label, head, unpacked, context)
    root = archives.without_wrapper(unpacked)
    files = folder_files(root, label)
    if member is None:
        return files
    inner = unpacked / member
    return _single_out(files, inner.relative_to(root).as_posix() if inner.is_relative_to(root) else member)


def _single_out(files: Files, file: str) -> Files:
    name = PurePosixPath(file).as_posix()
    # A fluid checkpoint's weights are a folder.
    if not any(other == name or other.startswith(f"{name}/") for other in files.names):
        raise StepError(
            f'{files.label} has no file "{file}"', hint=did_you_mean(name, files.names), option="file"
        )
    return replace(files, named=name)
