"""The release's in-toto statement with SLSA provenance. It is unsigned, so that it is reproducible."""

import json
from collections.abc import Mapping

from engine.api.findings import Json
from engine.digests import digest_json
from engine.release.manifest import Manifest, source_name

PROVENANCE = "provenance.intoto.json"


def statement(manifest: Manifest, subjects: Mapping[str, str]) -> bytes:
    """`subjects` maps the release's other files to their SHA-256."""
    steps = [
        {"id": task_id, **step.model_dump(include={"uses", "inputs", "options"})}
        for task_id, step in manifest.steps.items()
    ]
    release = {stem: model["step"] for stem, model in manifest.models.items()}
    document = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": name, "digest": {"sha256": digest}} for name, digest in sorted(subjects.items())
        ],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:onnx-recipe-engine:recipe:v1",
                "externalParameters": {"name": manifest.name, "steps": steps, "release": release},
                "resolvedDependencies": [
                    *map(_descriptor, manifest.sources),
                    *({"uri": f"pkg:pypi/{name}@{version}"} for name, version in manifest.tools.items()),
                ],
            },
            "runDetails": {"builder": {"id": "urn:onnx-recipe-engine", "version": manifest.tools}},
        },
    }
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def _descriptor(source: Json) -> Json:
    names = {"sha256": "sha256", "commit": "gitCommit"}
    digest = {name: source[key] for key, name in names.items() if isinstance(source.get(key), str)}
    descriptor: Json = {"name": source.get("repository") or source_name(source)}
    if uri := source.get("url"):
        descriptor["uri"] = uri
    # The specification wants a URI, a digest or content in each.
    if digest or "uri" in descriptor:
        return descriptor | ({"digest": digest} if digest else {})
    return descriptor | {"digest": {"sha256": digest_json(source)}, "annotations": source}
