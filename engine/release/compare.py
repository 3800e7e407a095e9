"""How two releases' manifests differ."""

from pathlib import Path

from engine.api.findings import Json
from engine.differences import differences
from engine.release.manifest import Manifest, source_facts, source_name


def compare_manifests(old: Manifest, new: Manifest) -> dict[str, list[str]]:
    """Sentences, by topic."""
    steps = [f"{id} was removed" for id in old.steps if id not in new.steps]
    steps += [f"{id} was added" for id in new.steps if id not in old.steps]
    options: list[str] = []
    for id in (id for id in new.steps if id in old.steps):
        before, now = old.steps[id], new.steps[id]
        steps += differences(
            before.model_dump(include={"uses", "inputs"}),
            now.model_dump(include={"uses", "inputs"}),
            f"{id}: ",
        )
        options += differences(before.options, now.options, f"{id}: ") if before.uses == now.uses else ()

    models = [f"{stem} was removed" for stem in old.models if stem not in new.models]
    models += [f"{stem} was added" for stem in new.models if stem not in old.models]
    for stem in (stem for stem in new.models if stem in old.models):
        models += differences(_described(old.models[stem]), _described(new.models[stem]), f"{stem}: ")
    return {
        "sources": list(differences(_sources(old), _sources(new), "")),
        "steps": steps,
        "options": options,
        "tools": list(differences(old.tools, new.tools, "")),
        "models": models,
    }


def model_size(release: Path, entry: Json) -> int:
    return sum((release / name).stat().st_size for name in entry["files"])


def _sources(manifest: Manifest) -> Json:
    return {source_name(source): source_facts(source) for source in manifest.sources}


def _described(entry: Json) -> Json:
    """An entry without its digests, and with each tensor of its signature as one text."""
    described = {key: value for key, value in entry.items() if key not in ("files", "step", "signature")}
    for side, specs in entry.get("signature", {}).items():
        described[side] = ", ".join(
            f"{s['name']} {s['dtype']}[{', '.join(map(str, s['shape']))}]" for s in specs
        )
    return described
