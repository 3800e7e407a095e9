"""Pins and fetches a file or a BEIR folder of a data set on the hub."""

from engine import Json, PinContext, StepError, did_you_mean
from steps.files.collection import CORPUS, QUERIES, Collection, HubCollection
from steps.files.data_file import DataFile, HubFile
from steps.files.hub_address import HubAddress, inner_path
from steps.sources.fetch.files import Files
from steps.sources.fetch.hub_commit import current_commit
from steps.wording import some


def pin_data(data: HubAddress, context: PinContext, option: str) -> Json:
    """The step's pin, or its part of one."""
    commit = current_commit(data.repository, data.revision or "main", context, option)
    # Not under "repository", which would make it a base model in the card.
    return {option: {"dataset": data.repository.partition("/")[2], "commit": commit}}


def fetched(
    data: DataFile | HubFile | Collection | HubCollection | None, pin: Json | None, context: PinContext
) -> DataFile | Collection | None:
    """`validate`'s data, on this machine."""
    if isinstance(data, HubCollection):
        return _fetch_collection(data, pin, context, "data")
    return fetch_file(data, pin, context, "data") if isinstance(data, HubFile) else data


def fetch_file(file: HubFile, pin: Json | None, context: PinContext, option: str) -> DataFile:
    files, name = _files(file, pin, context, option), inner_path(file.path)
    if name not in files.names:
        hint = did_you_mean(name, files.names)
        raise StepError(f'{files.label} has no file "{name}"', hint=hint, option=option)
    return DataFile.copy_of(file, files.fetch(name))


def _fetch_collection(data: HubCollection, pin: Json | None, context: PinContext, option: str) -> Collection:
    files, start = _files(data, pin, context, option), f"{inner_path(data.path)}/".lstrip("/")
    if missing := [name for name in (CORPUS, QUERIES) if start + name not in files.names]:
        raise StepError(
            f"{data.path} lacks {' and '.join(missing)}, so it is not a BEIR folder",
            hint=f"Give one, or the address of a data file. The data set has {some(list(files.names), 8)}.",
            option=option,
        )
    for name in files.names:
        if name == start + QUERIES or name.startswith(f"{start}qrels"):
            files.fetch(name)
    folder = files.fetch(start + CORPUS).parent
    return Collection(**data.model_dump(exclude={"path", "revision"}), path=folder)


def _files(data: HubAddress, pin: Json | None, context: PinContext, option: str) -> Files:
    from steps.sources.fetch.hub_files import hub_files  # The hub's client is slow to import.

    assert pin
    return hub_files(data.repository, pin[option]["commit"], context, option)
