"""The shape of a recipe file."""

import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from engine.api.options import InputPath, Options
from engine.files import require_spelling


def is_name(name: str) -> bool:
    # \w matches neither an accent that is stored apart from its letter nor the vowel signs of Hindi or Thai.
    letters = name[:1] + "".join(char for char in name[1:] if unicodedata.category(char)[0] != "M")
    return bool(re.fullmatch(r"\w([\w .+=@()-]{0,98}[\w)])?", letters)) and len(name.encode()) <= 200


def _one_file_name(name: str) -> str:
    if not is_name(name):
        raise ValueError(
            f'"{name}" cannot name a file. Use up to 100 letters, digits, spaces and ._+=@()- '
            "with a letter or digit first and last"
        )
    require_spelling(name)
    return name


Name = Annotated[str, AfterValidator(_one_file_name)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$")]


class StepEntry(Options):
    uses: str
    """The step to run. `engine steps` lists them."""
    id: Name | None = None
    """What `from` and `release` call this step. Default: the value of `uses`."""
    from_: str | dict[str, str] | None = Field(None, alias="from")
    """The id of its input, or a mapping from input name to id. Default: the step before."""
    with_: dict[str, Any] | None = Field(None, alias="with")
    """The step's options."""
    skip: bool = False
    """Leave the step out: whatever follows it gets its input."""
    timeout: float | None = Field(None, gt=0)
    """Seconds after which the step is stopped and fails."""


class RecipeFile(Options):
    version: Literal[1] = 1
    """The version of the recipe format."""
    name: Name | None = None
    """The release folder's name. Default: the file's stem."""
    extends: InputPath | None = None
    """A recipe to start from. Steps are merged by id."""
    plugins: list[InputPath] = []
    """Python files that define more steps."""
    vars: dict[VariableName, Any] = {}
    """Values to use as ${name}. `--var name=value` overrides them, and must for those left empty."""
    matrix: dict[VariableName, Annotated[list[Any], Field(min_length=1)]] = {}
    """Variables with several values each. Every combination is a build."""
    steps: list[Any] = []
    """What to do, in order."""
    release: Annotated[dict[Name, str], Field(min_length=1)] | None = None
    """File stem to step id. Default: the last step, as `model`."""
