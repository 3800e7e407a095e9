"""Which files hold sentence-transformers' modules. modules.json names their folders."""

from collections.abc import Callable, Collection
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from typing import NamedTuple

from engine import StepError
from steps.files.text_files import parse_json, read_text

LISTING = "modules.json"
SETTINGS = "config_sentence_transformers.json"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_FILES = {"Pooling": [CONFIG], "Dense": [CONFIG, WEIGHTS]}


class Listed(NamedTuple):
    kind: str
    folder: str
    """As the source's listing spells it."""


def listing_among(chosen: Collection[str]) -> str | None:
    """The modules.json of the files that `needed_files` chose."""
    return next((name for name in chosen if basename(name).lower() == LISTING), None)


def sentence_names(
    names: Collection[str], chosen: Collection[str], fetch: Callable[[str], Path]
) -> list[str]:
    """The modules' files among a source's `names`."""
    if (listing := listing_among(chosen)) is None:
        return []
    path = fetch(listing)
    try:
        modules = listed_modules(path, listing)
    except StepError:  # Reading the checkpoint reports it.
        return []
    found = (module_file(names, folder, file) for kind, folder in modules for file in _FILES.get(kind, ()))
    return list(filter(None, found))


def module_file(names: Collection[str], folder: str, file: str) -> str | None:
    """Its name in the source, in any letter case."""
    wanted = normpath(join(folder, file))
    return (
        wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)
    )


def listed_modules(path: Path, listing: str) -> list[Listed]:
    """What the file at `path`, which the source calls `listing`, lists."""
    entries = parse_json(read_text(path), path)
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "type" in entry for entry in entries
    ):
        raise StepError(f"{listing} is not a list of modules with their types", hint="Save the model again.")
    return [
        Listed(
            _kind(str(entry["type"])), join(dirname(listing), str(entry.get("path", "")).replace("\\", "/"))
        )
        for entry in entries
    ]


def _kind(name: str) -> str:
    """Another package's class may share a name with one of sentence-transformers' and do something else."""
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name
