"""Pins and fetches a file of a data set on the hub."""

from engine import Json, PinContext, StepError, did_you_mean
from steps.files.data_file import DataFile, HubFile
from steps.sources.fetch.hub_commit import current_commit


def pin_data(file: HubFile, context: PinContext) -> Json:
    # Not under "repository", which would make it a base model in the card.
    commit = current_commit(file.repository, file.revision or "main", context, "data")
    return {"dataset": file.repository.partition("/")[2], "commit": commit}


def fetch_data(file: HubFile, pin: Json, context: PinContext) -> DataFile:
    from steps.sources.fetch.hub_files import hub_files  # The hub's client is slow to import.

    files = hub_files(file.repository, pin["commit"], context, "data")
    if file.name not in files.names:
        hint = did_you_mean(file.name, files.names)
        raise StepError(f'{files.label} has no file "{file.name}"', hint=hint, option="data")
    return DataFile.copy_of(file, files.fetch(file.name))
