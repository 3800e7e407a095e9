"""Keeps the way back to a checkpoint as its own library saved it, for `validate` to hand to that library."""

import json
from collections.abc import Collection
from pathlib import Path
from posixpath import basename, commonpath, dirname, join, splitext

from engine import Context, Json, StepError, link
from steps.artifacts import ORIGINAL, Record
from steps.files.text_files import read_bytes, read_json, read_text

_RECORD, _PATCHES = "original.json", "patches.json"
_INDEX = ".index.json"
_USUAL = {".pdparams": "model_state.pdparams", ".safetensors": "model.safetensors"}


class Original(Record):
    weights: str
    config: str | None
    """None if the recipe has its own."""
    names: list[str]
    hub: tuple[str, str] | None
    """The repository and commit that have the files. Those of any other source are kept."""


def keep_original(original: Original, source: Path, config: Path | None, out: Path) -> None:
    """JSON is kept in UTF-8 under a lower-case name, so that a build is the same however it was saved."""
    kept, top = out / ORIGINAL, commonpath([dirname(name) for name in original.names])

    def place(name: str) -> str:
        return _usual(name.removeprefix(f"{top}/"))

    files = {} if original.hub else {kept / "files" / place(name): source / name for name in original.names}
    for path, file in (files | ({kept / "config.json": config} if config else {})).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".json":
            path.write_bytes(_as_utf8(file))
        else:
            link(file, path)
    if files:
        original = Original(
            weights=place(original.weights),
            config=original.config and place(original.config),
            names=sorted({*map(place, original.names)}),
            hub=None,
        )
    kept.mkdir(exist_ok=True)
    (kept / _RECORD).write_text(original.model_dump_json(), encoding="utf-8")


def _as_utf8(file: Path) -> bytes:
    try:
        return read_text(file).encode()
    except StepError:  # One that load had no need to read.
        return read_bytes(file)


def _usual(name: str) -> str:
    """Shards keep their own names, by which their index finds them."""
    return name.lower() if name.lower().endswith(".json") else join(dirname(name).lower(), basename(name))


def has_original(checkpoint: Path) -> bool:
    return (checkpoint / ORIGINAL / _RECORD).is_file()


def read_patches(checkpoint: Path) -> list[Json]:
    """What each `patch_config` was asked to `set` and `unset`, without what it filled in."""
    path = checkpoint / _PATCHES
    return list(json.loads(path.read_bytes())) if path.exists() else []


def add_patch(checkpoint: Path, values: Json, unset: Collection[str]) -> None:
    if values or unset:
        patches = [*read_patches(checkpoint), {"set": values, "unset": list(unset)}]
        (checkpoint / _PATCHES).unlink(missing_ok=True)  # It is a link to an earlier step's.
        (checkpoint / _PATCHES).write_text(json.dumps(patches), encoding="utf-8")


def restore_original(checkpoint: Path, tokenizer: Path, target: Path, context: Context) -> Path:
    """Lay the files out below `target` as their library expects them. Gives the encoder's folder."""
    kept = checkpoint / ORIGINAL
    original = Original.model_validate_json((kept / _RECORD).read_bytes())
    fetch = (kept / "files").joinpath
    if original.hub:
        from steps.sources.fetch.hub_files import hub_files

        fetch = hub_files(*original.hub, context, "reference").fetch  # type: ignore[assignment]
    encoder, weights = target / dirname(original.weights), original.weights
    usual = _USUAL.get(splitext(weights.removesuffix(_INDEX))[1], "pytorch_model.bin")
    usual += _INDEX * weights.endswith(_INDEX)
    files = {target / name: fetch(name) for name in original.names if name != weights}
    files |= {encoder / usual: fetch(weights), **{encoder / file.name: file for file in tokenizer.glob("*")}}
    config = fetch(original.config) if original.config else kept / "config.json"
    config_path = encoder / ("model_config.json" if "init_class" in read_json(config) else "config.json")
    files[config_path] = config
    for path, file in files.items():
        link(file, path)
    for listing in list(target.rglob("modules.json")):
        for name in (str(module.get("path", "")) for module in json.loads(read_text(listing))):
            if (listing.parent / name.lower()).is_dir() and not (listing.parent / name).exists():
                link(listing.parent / name.lower(), listing.parent / name)
    if patches := read_patches(checkpoint):
        values = read_json(config)
        for patch in patches:
            values = {key: value for key, value in values.items() if key not in patch["unset"]} | patch["set"]
        if isinstance(values.get("id2label"), list):
            values["id2label"] = dict(enumerate(values["id2label"]))
        config_path.unlink()
        config_path.write_text(json.dumps(values), encoding="utf-8")
    return encoder
