"""Lists the public Python names. Run by version 0.1.0, it printed fixtures/version1/plugin/names.json."""

import dataclasses
import enum
import inspect
import json
import typing
from importlib import import_module

from pydantic import BaseModel

MODULES = ("engine", "engine.builds", "engine.testing", "steps.artifacts", "steps.common.graph.store")


def ours(value):
    return getattr(value, "__module__", "").partition(".")[0] in ("engine", "steps")


def arguments(function):
    return [
        [
            parameter.name,
            parameter.kind.name,
            "required" if parameter.default is parameter.empty else "optional",
        ]
        for parameter in inspect.signature(function).parameters.values()
    ]


def describe(value):
    if inspect.isfunction(value):
        return {"arguments": arguments(value)}
    if typing.get_origin(value) is typing.Literal:
        return {"members": {choice: {} for choice in typing.get_args(value)}}
    if not (inspect.isclass(value) and ours(value)):
        return {}
    bases = [base for base in reversed(value.__mro__) if ours(base)]
    members = {
        name: describe(member)
        for base in bases
        for name, member in vars(base).items()
        if name[0] != "_" and not name.startswith("model_")
    }
    if issubclass(value, BaseModel):
        members |= {name: {} for name in value.model_fields}
        made_with = [
            [name, "KEYWORD_ONLY", "required" if field.is_required() else "optional"]
            for name, field in value.model_fields.items()
        ]
    elif issubclass(value, enum.Enum):
        members, made_with = {name: {} for name in value.__members__}, []
    else:
        if dataclasses.is_dataclass(value):
            members |= {field.name: {} for field in dataclasses.fields(value) if field.name[0] != "_"}
        made_with = arguments(value)
    return {"arguments": made_with, "members": members}


def public_names(module):
    """Those of `__all__`, or else those that the module does not merely import."""
    source = inspect.getsource(module)
    own = [
        name
        for name in vars(module)
        if any(
            f"\n{start}" in source
            for start in (f"def {name}(", f"class {name}(", f"class {name}:", f"{name} = ")
        )
    ]
    return getattr(module, "__all__", [name for name in own if name[0] != "_"])


if __name__ == "__main__":
    modules = map(import_module, MODULES)
    names = {m.__name__: {name: describe(getattr(m, name)) for name in public_names(m)} for m in modules}
    lines = (
        f"  {json.dumps(f'{m}:{name}')}: {json.dumps(names[m][name])}" for m in names for name in names[m]
    )
    print("{\n" + ",\n".join(lines) + "\n}")
