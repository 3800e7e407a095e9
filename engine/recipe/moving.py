"""Rewrites a recipe's relative paths, so that they lead to the same files from another folder."""

from dataclasses import replace
from pathlib import Path

from engine.api.options import seen_from
from engine.files import user_path
from engine.problems import Place
from engine.recipe.build import Build
from engine.recipe.load import available_steps
from engine.recipe.tree import Node
from engine.recipe.validation import path_nodes
from engine.recipe.variables import Variables, expanded, is_reference


def moved(recipe: Node, build: Build, folder: Path) -> Node:
    places = _relative_paths(recipe, build, folder)

    def rebased(node: Node) -> Node:
        if node.place not in places or node.text is None or is_reference(node):
            return node
        if "${" not in node.text:
            return node.saying(seen_from(folder, node.place.folder / node.text).replace("${", "$${"))
        start = seen_from(folder, node.place.folder.resolve()).replace("${", "$${")
        return node.saying(f"{start}/{node.text}")

    before = recipe.section("vars")
    after = {name: node.mapped(rebased) for name, node in before.items()}

    def settled(node: Node) -> Node:
        """A variable that is a path changes, and a longer text that holds it must not."""
        meant = expanded(node, before)
        return node if is_reference(node) or meant.text == expanded(node, after).text else meant

    return recipe.mapped(settled).mapped(rebased)


def _relative_paths(recipe: Node, build: Build, folder: Path) -> set[Place]:
    """Where they were written, which for a variable is its definition. Skipped steps count too."""
    plugins = recipe.fields["plugins"].items if build.plugins else []
    steps = available_steps(dict(zip(build.plugins, plugins, strict=True)))
    paths = list(plugins)
    for entry in Variables(recipe.section("vars"), []).substitute(recipe.fields["steps"]).items:
        options = entry.child("with") or replace(entry, value={})
        paths += path_nodes(steps[entry.fields["uses"].text or ""].options, options)
    return {
        node.place
        for node in paths
        if node.text and not user_path(node.text).is_absolute()
        if node.place.folder.resolve() != folder.resolve()
    }
