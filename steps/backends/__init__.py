"""From a description to an ONNX graph. Each module here is one back end, found by its name.

Its function `write(writer)` writes one encoder's embeddings and blocks, and gives the result of each block
in `writer.wanted`, as [batch, sequence, hidden]. `shared.lower` does the rest.
"""

import pkgutil
from importlib import import_module
from types import ModuleType


def find_backend(name: str) -> ModuleType:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]
    if name not in names:
        raise LookupError(f"{name} is none of the back ends {', '.join(names)}")
    return import_module(f"{__name__}.{name}")
