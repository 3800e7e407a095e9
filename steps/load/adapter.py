"""Finds a PEFT adapter in a source and the base that it names, and lays the two out as one checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from posixpath import basename, dirname, join

from engine import StepError, link
from steps.sources.checkpoints.adapter_config import (
    ADAPTER_CONFIG,
    ADAPTER_FOLDER,
    ADAPTER_WEIGHTS,
    read_adapter,
)
from steps.sources.checkpoints.formats import find_weights
from steps.sources.checkpoints.sentence_files import LISTING, SETTINGS
from steps.sources.fetch.files import Files
from steps.text.files import SENTENCE_FILES, TOKENIZER_FILES, VOCABULARY_FILES

_OWN = (ADAPTER_CONFIG, *ADAPTER_WEIGHTS)
_OF_AN_EMBEDDER = (LISTING, SETTINGS, *SENTENCE_FILES)


@dataclass(frozen=True)
class AdapterFiles:
    source: Files
    folder: str

    @property
    def config(self) -> Path:
        return self.source.fetch(join(self.folder, ADAPTER_CONFIG))

    @property
    def names(self) -> dict[str, str]:
        """The source's names for the files in and below its folder."""
        top = join(self.folder, "")
        return {name.removeprefix(top): name for name in self.source.names if name.startswith(top)}

    @property
    def has_base(self) -> bool:
        """Whole weights lie beside it."""
        return bool(find_weights([name for name in self.names if name not in _OWN], "huggingface", None))

    def local_base(self, named: str) -> Path | None:
        """The folder that its config names, from the adapter's folder or the one above."""
        places = (folder / named for folder in self.config.parents[:2])
        try:
            return next((place for place in places if (place / "config.json").is_file()), None)
        except (OSError, ValueError):
            return None


def adapter_in(files: Files) -> AdapterFiles | None:
    """None too where `file` names other weights than the adapter's."""
    named = files.named or ""
    folder = dirname(named) if basename(named) in _OWN else named
    return AdapterFiles(files, folder) if join(folder, ADAPTER_CONFIG) in files.names else None


def on_base(adapter: AdapterFiles, base: Files | None, folder: Path) -> tuple[Files, list[str]]:
    """The base's files with the adapter's over them, linked into `folder`, and the adapter's own two."""
    names, settings = adapter.names, read_adapter(adapter.config)
    weights = next((name for name in ADAPTER_WEIGHTS if name in names), None)
    if weights is None:
        raise StepError(
            f"the source has an adapter's {ADAPTER_CONFIG}, but no {ADAPTER_WEIGHTS[0]}",
            hint="Download or copy the whole folder. To leave the adapter out, name the weights with `file`.",
            option="source",
        )
    hidden = {"readme.md", *(_OF_AN_EMBEDDER if settings.has_head else ())}
    if names.keys() & set(VOCABULARY_FILES):
        hidden |= set(TOKENIZER_FILES).difference(SENTENCE_FILES)
    places = {name: (base, name) for name in base.names if name.lower() not in hidden} if base else {}
    if base and (ADAPTER_CONFIG in base.names or not find_weights(base.names, "huggingface", None)):
        raise StepError(
            f"the base, {base.label}, is not a transformers checkpoint with whole weights",
            hint="Give `base` the model that the adapter was trained on.",
            option="base",
        )
    own = {name: join(ADAPTER_FOLDER, name) for name in (ADAPTER_CONFIG, weights)}
    for name, place in names.items():
        is_rival = base and find_weights([name], "huggingface", None)
        if name in own or not (name in _OWN or is_rival):
            places[own.get(name, name)] = adapter.source, place

    def fetch(name: str) -> Path:
        files, place = places[name]
        if not (folder / name).exists():
            link(files.fetch_all([place]) / place, folder / name)
        return folder / name

    return Files(adapter.source.label, sorted(places), fetch), list(own.values())
