"""The folders that other programs load. A layout is one file here, named as it is, that defines `LAYOUT`."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steps.layouts.parts.layout import Layout

LAYOUT_NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)


def layout_named(name: str) -> "Layout":
    layout: Layout = import_module(f"{__name__}.{name}").LAYOUT
    return layout
