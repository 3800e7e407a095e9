"""`engine diff`"""

import json
from pathlib import Path

import click

from engine import Json
from engine.commands import (
    UsageError,
    compare_manifests,
    flags,
    model_size,
    open_release,
    printable,
    size_text,
    styled,
)
from steps.commands.flags import trust_library_flag

_MOST_CHANGES = 5


@click.command("diff", short_help="Compare two releases.")
@click.argument("old", type=flags.PATH)
@click.argument("new", type=flags.PATH)
@click.option(
    "--file", "-f", type=flags.EXISTING_FILE, help="Compare on these texts, and score both on any labels."
)
@click.option(
    "--multi-label", is_flag=True, help="Several labels can apply, though the release does not say so."
)
@click.option("--read-as", metavar="SETTINGS", help="How to read --file, as in 'text: body, header: true'.")
@trust_library_flag
@flags.as_json
def command(
    old: Path,
    new: Path,
    file: Path | None,
    read_as: str | None,
    multi_label: bool,
    trust_library: bool,
    as_json: bool,
) -> None:
    """Compare two releases: sources, options, tools, signatures, sizes, and answers to sample texts."""
    from steps.commands.opening import onnx_models, with_problem_type
    from steps.commands.releases.outputs import compare_outputs
    from steps.commands.texts import from_file

    if read_as and not file:
        raise UsageError("--read-as says how to read a file", hint="Add --file.")
    before, now = open_release(old), open_release(new)
    olds, news = onnx_models(old, before, trust_library), onnx_models(new, now, trust_library)
    couples = [(stem, stem) for stem in now.models if stem in before.models]
    if not couples and len(before.models) == len(now.models) == 1:
        couples = list(zip(before.models, now.models, strict=True))

    models: dict[str, Json] = {}
    for old_stem, stem in couples:
        entries = before.models[old_stem], now.models[stem]
        same = list(entries[0]["files"].values()) == list(entries[1]["files"].values())
        models[stem] = {
            "same_bytes": same,
            "sizes": [model_size(old, entries[0]), model_size(new, entries[1])],
        }
        if old_stem not in olds or stem not in news:
            continue
        both = [olds[old_stem], news[stem]]
        take_text = all(model.takes_text for model in both)
        # The same bytes answer otherwise under other names.
        differ = not same or any(
            entries[0].get(key) != entries[1].get(key) for key in ("labels", "problem_type")
        )
        if file and differ and not take_text:
            raise UsageError(
                f"--file does not apply: {stem} has no tokenizer in one release", hint="Drop it."
            )
        if differ or (file and take_text):
            first, second = with_problem_type(both, multi_label)
            data = from_file(file, second.info, read_as) if file else None
            models[stem]["outputs"] = compare_outputs(first, second, data)

    changes = compare_manifests(before, now)
    if as_json:
        click.echo(json.dumps({"version": 1, "changes": changes, "models": models}, indent=2))
        return
    sections = {topic.capitalize(): lines or ["no change"] for topic, lines in changes.items()}
    sections["Size and outputs"] = [
        line for stem, found in models.items() for line in _model_lines(stem, found)
    ]
    for title, lines in sections.items():
        click.echo("\n  ".join([styled(title, bold=True), *map(printable, lines or ["no model in common"])]))


def _model_lines(stem: str, found: Json) -> list[str]:
    old, new = found["sizes"]
    sizes = (
        f"the same bytes ({size_text(new)})"
        if found["same_bytes"]
        else f"{size_text(old)} to {size_text(new)}"
    )
    lines, outputs = [f"{stem}: {sizes}"], found.get("outputs", {})
    if "skipped" in outputs:
        lines.append(f"{stem}: outputs are not compared, as {outputs['skipped']}")
    if answers := outputs.get("answers"):
        lines.append(f"{stem}: {answers['changed']} of {answers['compared']} texts get another answer")
        lines += [
            f"  {change['count']} from {change['old']} to {change['new']}, such as {change['example']!r}"
            for change in answers["changes"][:_MOST_CHANGES]
        ]
        lines += ["  and others, which --json lists"] * (len(answers["changes"]) > _MOST_CHANGES)
    if "rank_correlation" in outputs:
        lines.append(
            f"{stem}: the rank correlation of the old and new scores is {outputs['rank_correlation']:.4f}"
        )
    lines += [
        f"{stem}: {metric} on the file's labels goes from {before:.4f} to {now:.4f}"
        for metric, (before, now) in outputs.get("scores", {}).items()
    ]
    lines += [f"{stem}: {note}".replace("\n", "\n    ") for note in outputs.get("notes", [])]
    lines += [
        f"{stem}: {name} on {outputs['inputs']}: mean cosine {measured['mean_cosine']:.5f}, "
        f"lowest {measured['min_cosine']:.5f}, largest difference {measured['max_difference']:.3g}"
        for name, measured in outputs.get("measured", {}).items()
    ]
    return lines + [
        f"{stem}: {name} has another shape for some inputs" for name in outputs.get("other_shape", [])
    ]
