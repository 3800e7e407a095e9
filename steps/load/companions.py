"""What the files around a model say of it: its licence, and what its library does that its graph does not."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from engine import Json, StepError
from steps.checkpoint.store import Remarks, SentenceSettings
from steps.files.text_files import read_json, read_text
from steps.sources.checkpoints.sentence_files import LISTING, SETTINGS, parse_settings
from steps.sources.fetch.files import Files
from steps.sources.names import nearest_file

# By the start of a file's name, from the model's folder or one above it.
_UNUSED = {
    r"model_head\.pkl$": "a SetFit head, which turns the embedding into classes",
    r"\d+_[A-Z]\w*/": f"a sentence-transformers module; only a checkpoint's {LISTING} brings one in",
    r"config_sentence_transformers\.json$": f"prompts and settings, which count only with a {LISTING}",
    r"(adapter|lora|prefix)_config\.json$": "an adapter, which is not merged into these weights",
    r"(template|verbalizer)_config\.json$": "a PaddleNLP prompt model's wording of texts and labels",
    r"(\w+_)?(head|linear|classifier|pooler|projection|crf)\.(bin|pt|pth|pkl|joblib|safetensors|pdparams)$": (
        "a head that is saved apart"
    ),
}


@dataclass(frozen=True)
class Companions:
    names: list[str]
    """The files that are read."""
    license: str | None
    settings: str | None
    unused: dict[str, str]
    """Files that change the library's answer and not ours, each with the note that says so."""


def find_companions(files: Files, main: str, used: Collection[str], *, is_graph: bool) -> Companions:
    """`used` are the files that the model is read from."""
    readme = nearest_file(files.names, main, ["readme.md"])
    license = _license(files.fetch(readme)) if readme else None
    settings = nearest_file(files.names if is_graph else used, main, [SETTINGS])
    names = list(filter(None, [license and readme, settings]))
    return Companions(names, license, settings, _unused(files.names, main, {*used, *names}))


def remarks(companions: Companions, folder: Path, config: Json, note: Callable[[str], None]) -> Remarks:
    for message in dict.fromkeys(companions.unused.values()):
        note(message)
    name = companions.settings
    settings = parse_settings(read_json(folder / name), note) if name else SentenceSettings()
    activation = _activation(settings, config)
    if activation not in (None, "Identity"):
        note(f"a classifier gives logits; sentence-transformers and `task: reranking` apply {activation}")
    prompt = settings.prompt or None
    return Remarks(
        license=companions.license,
        activation=activation,
        prompt=prompt,
        default_prompt=prompt,
        prompts=settings.prompts,
    )


def _activation(settings: SentenceSettings, config: Json) -> str | None:
    """A cross-encoder's. Versions 5.4, 4 and 3 of sentence-transformers each moved it."""
    section = config.get("sentence_transformers")
    stated = settings.activation or (section.get("activation_fn") if isinstance(section, dict) else None)
    if stated := stated or config.get("sbert_ce_default_activation_function"):
        return str(stated).rpartition(".")[2] if str(stated).startswith("torch.") else str(stated)
    if settings.model_type != "CrossEncoder" and section is None:
        return None
    labels = config.get("id2label")
    count = len(labels) if isinstance(labels, dict) else config.get("num_labels")
    return "Sigmoid" if count == 1 else "Identity"


def _license(readme: Path) -> str | None:
    """From the front matter, as the hub reads it. A README that has none, or a faulty one, states none."""
    with suppress(StepError, OSError):
        if matter := re.match(r"\s*---\s*\n(.*?\n)---\s*$", read_text(readme), re.DOTALL | re.MULTILINE):
            import yaml

            with suppress(yaml.YAMLError, AttributeError):
                stated = yaml.load(matter[1], yaml.BaseLoader).get("license")
                return ", ".join(map(str, stated)) if isinstance(stated, list) else str(stated or "") or None
    return None


def _unused(names: Collection[str], main: str, used: set[str]) -> dict[str, str]:
    places = [
        f"{folder}/".removeprefix("./") for folder in (PurePosixPath(main), *PurePosixPath(main).parents)
    ]
    found = {}
    for pattern, what in _UNUSED.items():
        start = re.compile(f"(?:{'|'.join(map(re.escape, places))})(?:{pattern})")
        for match in filter(None, map(start.match, sorted(names))):
            if not any(name.startswith(match[0]) for name in used):
                found[match.string] = f"{match[0]} is not used, though it may change the answers: {what}"
    return found
