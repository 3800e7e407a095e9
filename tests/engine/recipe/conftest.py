import pytest

from engine.problems import RecipeError
from engine.recipe.load import load_builds


@pytest.fixture
def builds(project):
    def load(text, **variables):
        return load_builds([project.toy_recipe(text)], variables)

    return load


@pytest.fixture
def mistakes(builds):
    """Each problem as (line, column, message, hint)."""

    def find(text, **variables):
        with pytest.raises(RecipeError) as caught:
            builds(text, **variables)
        return [(p.place.line, p.place.column, p.message, p.hint) for p in caught.value.problems]

    return find
