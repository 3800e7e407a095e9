import re
from importlib.metadata import packages_distributions

import pytest

from engine.registry.code import code_files
from engine.registry.installed import DISTRIBUTION, installed_steps

# These check options, name a folder, hash or carry values as they are stored: no version changes a result.
HARMLESS = {DISTRIBUTION, "platformdirs", "pydantic", "huggingface-hub", "pyarrow", "tqdm", "xxhash"}
OWNERS = packages_distributions()


@pytest.mark.parametrize("name", installed_steps())
def test_each_library_that_a_step_imports_is_in_its_key(name):
    step = installed_steps()[name]
    files = [file for file in code_files(step.function.__module__).values() if file.suffix == ".py"]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    modules = set(re.findall(r"(?m)^ *(?:from|import) (\w+)", text))
    # Several distributions share the namespace `google`.
    owners = {"protobuf" if module == "google" else OWNERS[module][0] for module in modules & OWNERS.keys()}
    assert {owner.replace("_", "-").lower() for owner in owners} - HARMLESS <= set(map(str.lower, step.tools))
