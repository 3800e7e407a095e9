"""The values of the variables in each build of a recipe."""

import itertools
import math
from collections.abc import Mapping

from engine.problems import Problem, RecipeError
from engine.recipe.limits import MAX_BUILDS, MAX_MATRIX_VALUES
from engine.recipe.tree import Node


def combinations_of(recipe: Node, overrides: Mapping[str, Node]) -> list[dict[str, Node]]:
    matrix = recipe.section("matrix")
    axes = {
        name: [overrides[name]] if name in overrides else node.items or [node]
        for name, node in matrix.items()
    }
    if math.prod(map(len, axes.values())) > MAX_BUILDS:
        raise _large_matrix(recipe, f"{MAX_BUILDS:,} builds")
    fixed = {name: overrides.get(name, node) for name, node in recipe.section("vars").items()}
    return [fixed | dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def limit_values(recipe: Node, values: int) -> None:
    """`values` counts those of all its builds."""
    if values > MAX_MATRIX_VALUES:
        raise _large_matrix(recipe, f"{MAX_MATRIX_VALUES:,} values")


def _large_matrix(recipe: Node, limit: str) -> RecipeError:
    message = f"this matrix is too large: the limit is {limit}"
    return RecipeError([Problem(message, recipe.fields["matrix"].key, "Split it over several recipes.")])
