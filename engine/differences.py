"""How two records of a step differ, in sentences: for `plan`, for locks and for `diff`."""

import json
from collections.abc import Iterator
from typing import Any

from engine.api.findings import Json
from engine.digests import digest_in


def changes(before: Json, now: Json) -> Iterator[str]:
    """How the options, the pin and the tools of a step differ."""
    for part, prefix in (("options", "option "), ("pin", "the source's "), ("tools", "")):
        yield from differences(before.get(part) or {}, now.get(part) or {}, prefix)


def differences(before: Json, now: Json, prefix: str) -> Iterator[str]:
    for name in dict.fromkeys([*now, *before]):
        old, new = before.get(name), now.get(name)
        if old == new:
            continue
        if digest_in(old) and digest_in(new):
            yield f"the content of {prefix}{name} changed"
        elif isinstance(old, dict) and isinstance(new, dict) and not digest_in(old) and not digest_in(new):
            yield from differences(old, new, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} changed from {_text(old)} to {_text(new)}"


def _text(value: Any) -> str:
    if value is None or digest_in(value):
        return "unset" if value is None else "a local file"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
