from pathlib import Path

import pytest

from engine import EngineError
from engine.builds import plan, run


@pytest.mark.parametrize("function", [run, plan])
@pytest.mark.parametrize("given", ["toy.yaml", Path("toy.yaml"), ["toy.yaml"]], ids=["text", "path", "list"])
def test_a_recipe_in_place_of_its_builds_is_told_to_load_them(function, given):
    with pytest.raises(EngineError, match="expected a list of builds") as caught:
        function(given)
    assert "load_builds" in caught.value.hint
