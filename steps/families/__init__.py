"""The encoder families. Each is one file here, whose `FAMILIES` are found by library and `model_type`."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steps.checkpoint.config import Library
    from steps.checkpoint.family import Family

    Families = dict[tuple[Library, str], Family]


@cache
def families() -> "Families":
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return {name: family for module in modules for name, family in module.FAMILIES.items()}
