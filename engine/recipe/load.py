"""Turns recipe files into builds, or reports every mistake in them."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from engine.api.step import Step
from engine.errors import EngineError, did_you_mean
from engine.problems import Problem, RecipeError, shown
from engine.recipe.build import Build
from engine.recipe.dag import Dag
from engine.recipe.discover import recipe_files
from engine.recipe.extends import read_merged
from engine.recipe.limits import MAX_STEPS
from engine.recipe.matrix import combinations_of, limit_values
from engine.recipe.model import RecipeFile, is_name
from engine.recipe.parse import parse_argument
from engine.recipe.tree import Node
from engine.recipe.validation import validate
from engine.recipe.variables import Variables, references
from engine.registry.installed import installed_steps
from engine.registry.plugins import plugin_steps


def load_builds(
    paths: str | Path | Iterable[str | Path], variables: Mapping[str, str] | None = None
) -> list[Build]:
    """The builds of recipe files and of folders of them. `variables` are as typed after `--var`."""
    problems: list[Problem] = []
    overrides = {name: parse_argument(name, text) for name, text in (variables or {}).items()}
    builds: list[Build] = []
    declared: set[str] = set()
    used = references(*overrides.values())
    all_read = True
    for path in recipe_files([paths] if isinstance(paths, str | Path) else paths, problems):
        try:
            recipe = read_merged(path, problems)
            declared.update(recipe.section("vars"), recipe.section("matrix"))
            used |= references(recipe) if overrides else set()
            builds += builds_of(path, recipe, overrides, problems)
        except RecipeError as error:
            problems += error.problems
            all_read = False

    if all_read:
        problems += _idle_overrides(overrides, declared, used)
    problems += _repeated_names(builds)
    if problems:
        raise RecipeError(problems)
    return builds


def _idle_overrides(overrides: Mapping[str, Node], declared: set[str], used: set[str]) -> Iterator[Problem]:
    for name, node in overrides.items():
        if name not in declared:
            hint = did_you_mean(name, declared) if declared else "Declare it under `vars`."
            yield Problem(f'no recipe has the variable "{name}"', node.place, hint)
        elif name not in used:
            hint = f"Write ${{{name}}} where its value belongs."
            yield Problem(f'no recipe uses the variable "{name}"', node.place, hint)


def builds_of(
    path: Path, recipe: Node, overrides: Mapping[str, Node], problems: list[Problem]
) -> list[Build]:
    # `name` and `release` may hold variables, so they are checked for each build.
    header = validate(RecipeFile, recipe.without("name", "release"), problems, "a recipe")
    entries = recipe.child("steps")
    if header is None or entries is None or not 0 < len(entries.items) <= MAX_STEPS:
        hint = f"List 1 to {MAX_STEPS:,} under `steps`, as in `- uses: load`."
        count = len(entries.items) if entries else 0
        raise RecipeError([Problem(f"this recipe has {count:,} steps", (entries or recipe).place, hint)])
    plugin_nodes = recipe.fields["plugins"].items if header.plugins else []
    steps = available_steps(dict(zip(header.plugins, plugin_nodes, strict=True)))

    builds = []
    combinations = combinations_of(recipe, overrides)
    for definitions in combinations:
        variables = Variables(definitions, problems)
        listed = variables.substitute(entries).items
        limit_values(recipe, variables.values * len(combinations))
        dag = Dag(listed, steps, problems)
        naming = {"name": recipe.child("name") or _default_name(path, recipe, problems)}
        naming |= {"release": recipe.fields["release"]} if "release" in recipe.fields else {}
        written = variables.substitute(replace(recipe, value=naming))
        named = validate(RecipeFile, written, problems, "a recipe")
        release = _release(named.release if named else None, written, dag)
        if named and named.name:
            # macOS stores the accents of a file's name apart from their letters, and other systems do not.
            name, place = unicodedata.normalize("NFC", named.name), written.fields["name"].place
            builds.append(Build(name, path, dag.tasks(), release, tuple(header.plugins), place))
    if overrides.keys() & combinations[0].keys():
        return builds
    siblings = frozenset(build.name for build in builds)
    return [replace(build, siblings=siblings) for build in builds]


def _default_name(path: Path, recipe: Node, problems: list[Problem]) -> Node:
    if is_name(path.stem):
        return Node(path.stem, recipe.place, path.stem)
    hint = "Add `name: ...` with letters, digits, spaces and ._+=@()- alone."
    problems.append(Problem(f'the file\'s stem "{path.stem}" cannot name a release', recipe.place, hint))
    return Node(None, recipe.place)


def _release(stems: Mapping[str, str] | None, written: Node, dag: Dag) -> dict[str, str]:
    """File stem to task id, for the steps that exist."""
    if stems:
        nodes = written.section("release").items()
        found = {stem: dag.find(stems[stem], node.place) for stem, node in nodes if not node.broken}
    else:
        found = {"model": dag.last and dag.find(dag.last, written.place)}
    return {stem: task_id for stem, task_id in found.items() if task_id}


def available_steps(plugins: Mapping[Path, Node]) -> dict[str, Step]:
    steps = dict(installed_steps())
    for path, node in plugins.items():
        try:
            added = plugin_steps(path)
        except RecipeError:
            raise
        except EngineError as error:
            raise RecipeError([Problem(error.message, node.place, error.hint)]) from None
        for step in added:
            if steps.setdefault(step.name, step) is not step:
                message = f'{shown(path)} defines the step "{step.name}", which exists already'
                raise RecipeError([Problem(message, node.place, "Rename its function.")])
    return steps


def _repeated_names(builds: list[Build]) -> Iterator[Problem]:
    # Folded, because some file systems do not tell the cases apart.
    seen: dict[str, Build] = {}
    for build in builds:
        if (first := seen.setdefault(build.name.casefold(), build)) is not build:
            hint = f"The other is at {first.place}. Give one another `name`."
            if first.recipe == build.recipe:
                hint = 'Use each variable of the matrix in `name`, as in `name: "model-${precision}"`.'
            yield Problem(f'two builds are named "{build.name}"', build.place, hint)
