"""Which files hold sentence-transformers' modules. modules.json names their folders."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from typing import NamedTuple

from pydantic import BaseModel, PositiveInt

from engine import Json, StepError, did_you_mean
from steps.checkpoint.sentence_keys import OF_TASKS, note_unknown
from steps.checkpoint.store import SentenceSettings
from steps.files.text_files import parse_json, read_text, typed

LISTING = "modules.json"
SETTINGS = "config_sentence_transformers.json"
SETFIT_HEAD, SETFIT_CONFIG = SETFIT_FILES = ("model_head.pkl", "config_setfit.json")
CONFIG = ("config.json",)
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
"""The first that is there is read."""
WEIGHTED = ("Dense", "LayerNorm")
_SAME_AS = {"MLMTransformer": "Transformer", "pylate.models.Dense.Dense": "Dense"}


class _Settings(BaseModel, defer_build=True):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None
    truncate_dim: PositiveInt | None = None
    model_type: str = "SentenceTransformer"
    activation_fn: str | None = None
    similarity_fn_name: str | None = None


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
    found = (
        module_file(names, folder, file)
        for kind, folder in modules
        if kind != "Transformer"
        for file in ([CONFIG, WEIGHTS] if kind in WEIGHTED else [CONFIG])
    )
    return list(filter(None, found))


def module_file(names: Collection[str], folder: str, files: Sequence[str]) -> str | None:
    """The source's name for the first of `files` that it has, in any letter case."""
    for wanted in (normpath(join(folder, file)) for file in files):
        if found := [name for name in (wanted, *names) if name.lower() == wanted.lower() and name in names]:
            return found[0]
    return None


def listed_modules(path: Path, listing: str) -> list[Listed]:
    """What the file at `path`, which the source calls `listing`, lists."""
    entries = parse_json(read_text(path), path)
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "type" in entry for entry in entries
    ):
        raise StepError(f"{listing} is not a list of modules with their types", hint="Save the model again.")
    named = [str(entry["name"]) for entry in entries if "name" in entry]
    if len(set(named)) < len(named):
        raise StepError(
            f"{listing} gives two modules one name, so sentence-transformers would run only one of them",
            hint="Remove the other, or give each its own name.",
        )
    return [
        Listed(
            _kind(str(entry["type"])), join(dirname(listing), str(entry.get("path", "")).replace("\\", "/"))
        )
        for entry in entries
    ]


def parse_settings(values: Json, note: Callable[[str], None]) -> SentenceSettings:
    settings = typed(_Settings, values, SETTINGS)
    note_unknown(SETTINGS, values, SETTINGS, note)
    prompts, default = settings.prompts or {}, settings.default_prompt_name
    if default and default not in prompts:
        raise StepError(
            f"{SETTINGS} has default_prompt_name: {default!r}, but no prompt of that name",
            hint=did_you_mean(default, prompts) if prompts else "Add it under prompts, or remove the key.",
        )
    versions = values.get("__version__")
    version = versions.get("sentence_transformers") if isinstance(versions, dict) else None
    return SentenceSettings(
        prompt_name=default,
        prompts={name: prompt or "" for name, prompt in prompts.items()},
        version=tuple(map(int, re.findall(r"[0-9]{1,4}", str(version))[:2])),
        truncate_dim=settings.truncate_dim,
        model_type=settings.model_type,
        of_tasks={key: values[key] for key in OF_TASKS if values.get(key) is not None},
        activation=settings.activation_fn,
        similarity=settings.similarity_fn_name,
    )


def _kind(name: str) -> str:
    """Another package's class may share a name with one of sentence-transformers' and do something else."""
    kind = name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name
    return _SAME_AS.get(kind, kind)
