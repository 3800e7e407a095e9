"""One build of a recipe, in a form that a command can change, build and write out again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from engine.problems import Place, Problem, RecipeError
from engine.recipe.build import Build
from engine.recipe.extends import read_merged
from engine.recipe.load import builds_of, load_builds
from engine.recipe.matrix import combinations_of
from engine.recipe.moving import moved
from engine.recipe.parse import parse_argument
from engine.recipe.tree import Node
from engine.recipe.variables import expanded, is_reference
from engine.recipe.writing import recipe_text


@dataclass(frozen=True)
class Draft:
    path: Path
    tree: Node
    """Merged with its bases. The values of the matrix and of --var are among its `vars`."""
    choice: Mapping[str, str]
    """Its value of each variable of the matrix. Empty if the recipe has none."""
    changed: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By step id, the options that `with_options` has set."""

    @classmethod
    def read(cls, path: Path, variables: Mapping[str, str]) -> list["Draft"]:
        """One for each build. `variables` are as typed after --var."""
        load_builds(path, variables)  # Reports every mistake.
        recipe = read_merged(path, [])
        overrides = {name: parse_argument(name, text) for name, text in variables.items()}
        heading = recipe.child("vars") or recipe.child("matrix") or recipe
        drafts = []
        for values in combinations_of(recipe, overrides):
            fields = recipe.without("matrix").fields
            if values:
                fields["vars"] = replace(heading, value=values)
            choice = {
                name: values[name].text or json.dumps(values[name].plain())
                for name in recipe.section("matrix")
            }
            drafts.append(cls(path, replace(recipe, value=fields), choice))
        return drafts

    @cached_property
    def build(self) -> Build:
        problems: list[Problem] = []
        builds = builds_of(self.path, self.tree, {}, problems)
        if problems:
            raise RecipeError(problems)
        return builds[0]

    def with_options(self, task_id: str, **options: Any) -> "Draft":
        """None takes an option away. The step keeps its pin from the lock, so none may name a remote file."""
        entry = self._entries()[task_id]
        written = self._opened(entry.child("with") or _node({}, entry.place))
        given = {name: _node(value, entry.place) for name, value in options.items() if value is not None}
        kept = written.without(*(options.keys() - given.keys())).fields | given
        fields = (
            entry.fields | {"with": replace(written, value=kept)} if kept else entry.without("with").fields
        )
        changed = {**self.changed, task_id: self.changed.get(task_id, frozenset()).union(options)}
        entries = self._entries() | {task_id: replace(entry, value=fields)}
        return replace(self, changed=changed)._with_entries(entries)

    def skipping(self, task_id: str) -> "Draft":
        entry = self._entries()[task_id]
        skipped = replace(entry, value=entry.fields | {"skip": _node(True, entry.place)})
        return self._with_entries(self._entries() | {task_id: skipped})

    def adding(self, uses: str, after: str) -> tuple["Draft", str]:
        """All that took the result of `after` takes the new step's. Also gives the new step's id."""
        entries = self._entries()
        place, position = entries[after].place, list(entries).index(after) + 1
        for task_id, entry in list(entries.items())[position:]:
            if task_id in self.build.tasks or "from" in entry.fields:
                break
            if self._text(entry.fields["uses"]) == uses:  # It is there already, and skipped.
                return self._with_entries(entries | {task_id: entry.without("skip")}), task_id

        names = (uses, *(f"{uses}-{number}" for number in range(2, len(entries) + 2)))
        new_id = next(name for name in names if name not in entries)

        def relinked(holder: Node, key: str) -> Node:
            if key not in holder.fields:
                return holder
            links = self._opened(holder.fields[key]).mapped(
                lambda link: link.saying(new_id) if self._text(link) == after else link
            )
            return replace(holder, value=holder.fields | {key: links})

        listed = [(task_id, relinked(entry, "from")) for task_id, entry in entries.items()]
        listed.insert(
            position, (new_id, _node({"uses": uses} | ({} if new_id == uses else {"id": new_id}), place))
        )
        return replace(self, tree=relinked(self.tree, "release"))._with_entries(dict(listed)), new_id

    def text(self, folder: Path, heading: str) -> str:
        """As a recipe in `folder` that needs no other. `heading` becomes a comment."""
        return recipe_text(moved(self.tree, self.build, folder), folder, heading)

    def _entries(self) -> dict[str, Node]:
        entries = map(self._opened, self.tree.fields["steps"].items)
        return {self._text(entry.child("id") or entry.fields["uses"]): entry for entry in entries}

    def _with_entries(self, entries: dict[str, Node]) -> "Draft":
        steps = replace(self.tree.fields["steps"], value=list(entries.values()))
        return replace(self, tree=replace(self.tree, value=self.tree.fields | {"steps": steps}))

    def _opened(self, node: Node) -> Node:
        """A variable that stands for a whole mapping gives way to it, so that a part can be changed."""
        return expanded(node, self.tree.section("vars")) if is_reference(node) else node

    def _text(self, node: Node) -> str:
        return expanded(node, self.tree.section("vars")).text or ""


def _node(value: Any, place: Place) -> Node:
    """Its place has no width, which tells it from all that the user wrote."""
    place = replace(place, width=0)
    if isinstance(value, dict):
        return Node({key: _node(item, place) for key, item in value.items()}, place)
    if isinstance(value, list):
        return Node([_node(item, place) for item in value], place)
    return Node(value, place, value if isinstance(value, str) else json.dumps(value))
