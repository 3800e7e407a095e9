"""Decides which files a release holds."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from engine.api.findings import Json
from engine.api.markdown import escape_markdown
from engine.cache.result import Blob, Result
from engine.errors import EngineError
from engine.release.manifest import MANIFEST, Manifest, StepRecord, source_facts, source_name, sources_of
from engine.release.provenance import PROVENANCE, statement

SUMS = "SHA256SUMS"
CARD = "README.md"
SIGNATURE = "model.sig"
_DOCUMENTS = (MANIFEST, SUMS, CARD, PROVENANCE, SIGNATURE)


@dataclass(frozen=True)
class Contents:
    blobs: Mapping[str, Blob]
    documents: Mapping[str, bytes]

    @property
    def digests(self) -> dict[str, str]:
        written = {name: hashlib.sha256(content).hexdigest() for name, content in self.documents.items()}
        return dict(sorted(({name: blob.sha256 for name, blob in self.blobs.items()} | written).items()))


def contents_of(
    name: str, steps: dict[str, StepRecord], released: Mapping[str, tuple[str, Result]]
) -> Contents:
    """`released` maps each file stem to a step's id and result."""
    blobs: dict[str, Blob] = {}
    texts: dict[str, bytes] = {}
    models = {}
    for stem, (task_id, result) in released.items():
        files = {
            key.replace("{stem}", stem): result.files[file] for key, file in result.deliverable.files.items()
        }
        written = {
            key.replace("{stem}", stem): text.encode() for key, text in result.deliverable.texts.items()
        }
        clashes = [path for path, blob in files.items() if blobs.setdefault(path, blob) != blob]
        clashes += [path for path, text in written.items() if texts.setdefault(path, text) != text]
        clashes += [path for path in (*blobs, *texts) if path.partition("/")[0] in _DOCUMENTS]
        if clashes := clashes + [path for path in texts if path in blobs]:
            hint = "Give the entries of `release` other names."
            raise EngineError(f"two different files of the release are called {clashes[0]}", hint=hint)
        digests = {path: blob.sha256 for path, blob in files.items()}
        models[stem] = {"step": task_id, "files": digests, **result.deliverable.manifest}

    tools = {tool: version for step in steps.values() for tool, version in step.tools.items()}
    manifest = Manifest(
        name=name, models=models, sources=sources_of(steps), steps=steps, tools=dict(sorted(tools.items()))
    )
    sections = [result.deliverable.card.replace("{stem}", stem) for stem, (_, result) in released.items()]
    front = _front_matter(manifest, [result.deliverable.front_matter for _, result in released.values()])
    documents = {**texts, MANIFEST: manifest.encode(), CARD: front + _card(manifest, sections)}
    documents[PROVENANCE] = statement(manifest, Contents(blobs, documents).digests)
    sums = "".join(f"{digest}  {path}\n" for path, digest in Contents(blobs, documents).digests.items())
    return Contents(blobs, {**documents, SUMS: sums.encode()})


def _front_matter(manifest: Manifest, fronts: list[Json]) -> bytes:
    """What a model hub reads. A value in JSON is one in YAML too."""
    shared = {
        key: value
        for front in fronts[:1]
        for key, value in front.items()
        if all(each.get(key) == value for each in fronts)
    }
    if shared and (bases := [source["repository"] for source in manifest.sources if "repository" in source]):
        shared["base_model"] = bases
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in sorted(shared.items())]
    return "".join(["---\n", *lines, "---\n\n"] if lines else []).encode()


def _card(manifest: Manifest, sections: list[str]) -> bytes:
    steps = ", ".join(escape_markdown(step.uses) for step in manifest.steps.values())
    origin = (
        f"Built by onnx-recipe-engine with the steps {steps}. `{MANIFEST}` lists the sources, options and "
        f"tool versions. Check the files with `sha256sum -c {SUMS}` or `engine verify .`"
    )
    sources = "\n".join(f"- {_describe(source)}" for source in manifest.sources)
    parts = filter(None, [f"# {escape_markdown(manifest.name)}", *sections, "## Origin", origin, sources])
    return ("\n\n".join(part.strip() for part in parts) + "\n").encode()


def _describe(source: Json) -> str:
    facts = ", ".join(f"{key} {value}" for key, value in source_facts(source).items())
    return escape_markdown(f"{source_name(source)}: {facts}")
