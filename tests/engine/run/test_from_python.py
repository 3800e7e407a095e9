import subprocess
import sys
from pathlib import Path

import pytest

import engine
from engine import EngineError
from engine.builds import Settings, plan, run


@pytest.mark.parametrize("function", [run, plan])
@pytest.mark.parametrize("given", ["toy.yaml", Path("toy.yaml"), ["toy.yaml"]], ids=["text", "path", "list"])
def test_a_recipe_in_place_of_its_builds_is_told_to_load_them(function, given):
    with pytest.raises(EngineError, match="expected a list of builds") as caught:
        function(given)
    assert "load_builds" in caught.value.hint


def test_an_empty_list_of_builds_is_a_run_that_succeeds(tmp_path):
    report = run([], Settings(cache_dir=tmp_path / "cache", out=tmp_path / "dist"))
    assert (report.builds, report.exit_status) == ([], 0)


def test_the_names_of_engine_are_imported_on_first_use():
    code = "import sys, engine; print('pydantic' in sys.modules); from engine import *; print(step.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "step"]
    assert set(engine.__all__) < set(dir(engine))
    with pytest.raises(AttributeError, match="'engine' has no attribute 'Stpe'"):
        _ = engine.Stpe
