"""Reads a recipe file, merged with those that it extends."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from engine.document import newer_format
from engine.errors import closest, did_you_mean
from engine.problems import Problem, RecipeError, shown
from engine.recipe.limits import MAX_DEPTH
from engine.recipe.model import RecipeFile
from engine.recipe.parse import parse_file
from engine.recipe.tree import Node
from engine.recipe.validation import validate
from engine.recipe.variables import references


def read_merged(path: Path, problems: list[Problem], heirs: tuple[Path, ...] = ()) -> Node:
    recipe = parse_file(path, problems)
    if not isinstance(recipe.value, dict):
        hint = "A recipe is a mapping with a list of `steps`. `engine init SOURCE` writes one."
        raise RecipeError([Problem(f"{shown(path)} is not a recipe", recipe.place, hint)])
    _refuse_newer_format(recipe)
    # A heading with nothing under it is as good as none.
    recipe = recipe.without(*(key for key in RecipeFile.model_fields if _is_null(recipe.child(key))))
    if (extends := recipe.child("extends")) is None:
        return recipe

    parsed = validate(RecipeFile, replace(recipe, value={"extends": extends}), problems, "a recipe")
    if parsed is None or parsed.extends is None:
        raise RecipeError(problems)
    chain = (*heirs, path.resolve())
    if parsed.extends.resolve() in chain or len(chain) > MAX_DEPTH:
        names = " -> ".join(shown(file) for file in (*chain, parsed.extends.resolve()))
        problem = Problem(
            f"recipes extend each other without end: {names}", extends.place, "Remove one link."
        )
        raise RecipeError([problem])
    base = read_merged(parsed.extends, problems, chain)
    merged = _merge_recipes(base.without("name"), recipe.without("extends"), problems)
    if not heirs and "vars" in recipe.fields:
        problems += _misspelt_variables(base, recipe.fields["vars"], references(merged))
    return merged


def _misspelt_variables(base: Node, variables: Node, used: set[str]) -> Iterator[Problem]:
    """They would leave the base's value in force. Other unused ones may be there to hold an anchor."""
    inherited = [name for key in ("vars", "matrix") for name in base.section(key)]
    for name, node in variables.fields.items():
        if name not in used and name not in inherited and closest(name, inherited):
            yield Problem(f'nothing uses the variable "{name}"', node.key, did_you_mean(name, inherited))


def _refuse_newer_format(recipe: Node) -> None:
    version = recipe.child("version")
    if version and (error := newer_format("this recipe", version.text)):
        raise RecipeError([Problem(error.message, version.place, error.hint)])


def _merge_recipes(base: Node, heir: Node, problems: list[Problem]) -> Node:
    merged = base.fields | heir.fields
    for key in base.fields.keys() & heir.fields.keys():
        old, new = base.fields[key], heir.fields[key]
        if key in ("vars", "matrix") and isinstance(new.value, dict):
            merged[key] = replace(new, value=old.fields | new.value)
        elif key == "plugins" and isinstance(new.value, list):
            merged[key] = replace(new, value=old.items + new.value)
        elif key == "steps" and isinstance(new.value, list):
            merged[key] = replace(new, value=_merge_steps(old.items, new.value, problems))
    # An heir that gives a variable one value takes it out of the inherited matrix.
    if "matrix" in base.fields and "vars" in heir.fields and isinstance(merged["matrix"].value, dict):
        fixed = heir.section("vars").keys() - heir.section("matrix").keys()
        merged["matrix"] = merged["matrix"].without(*fixed)
    return replace(heir, value=merged)


def _merge_steps(base: list[Node], heir: list[Node], problems: list[Problem]) -> list[Node]:
    steps = list(base)
    positions = {_id_of(entry): position for position, entry in enumerate(base) if _id_of(entry)}
    ids = [str(task_id) for task_id in positions]
    for entry in heir:
        if (named := entry.child("id")) and named.text and named.text not in ids and not entry.child("uses"):
            hint = f"{did_you_mean(named.text, ids)} A new step needs `uses`."
            problems.append(Problem(f'the base has no step with the id "{named.text}"', named.place, hint))
            continue
        # Popped, so that an id which the heir repeats is reported as a duplicate.
        if (position := positions.pop(_id_of(entry), None)) is None:
            steps.append(entry)
            continue
        old = steps[position]
        old_uses, new_uses = old.child("uses"), entry.child("uses")
        if old_uses and new_uses and old_uses.text != new_uses.text:
            old = old.without("with")
        merged = old.fields | entry.fields
        if "with" in old.fields and "with" in entry.fields:
            merged["with"] = _merge_options(old.fields["with"], entry.fields["with"])
        steps[position] = replace(entry, value=merged)
    return steps


def _merge_options(old: Node, new: Node) -> Node:
    if _is_null(new) and not new.text:  # A bare `with:`, as when its last option was commented out.
        return old
    if not (isinstance(old.value, dict) and isinstance(new.value, dict)):
        return new
    merged = dict(old.value)
    for key, value in new.value.items():
        if key in merged and _is_null(value):
            del merged[key]
        else:
            merged[key] = _merge_options(merged[key], value) if key in merged else value
    return replace(new, value=merged)


def _id_of(entry: Node) -> str | None:
    named = entry.child("id") or entry.child("uses")
    return named.text if named else None


def _is_null(node: Node | None) -> bool:
    return node is not None and node.value is None
