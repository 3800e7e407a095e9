"""An int8 plan as a file, which travels with the model so that another back end can apply it."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from steps.model.tensor import Array
from steps.quant.channels import Channels
from steps.quant.plan import Choice, Int8, Int8Rows, QuantPlan

_INDEX, _ARRAYS = "plan.json", "plan.safetensors"
_STATISTICS = [field.name for field in fields(Channels) if field.name != "rows"]


def write_plan(plan: QuantPlan, folder: Path) -> None:
    ids: dict[Choice, list[str]] = {}
    for name, choice in plan.items():
        ids.setdefault(choice, []).append(name)
    index, arrays = [], dict[str, Array]()
    for number, (choice, names) in enumerate(ids.items()):
        index.append({"ids": names, "int8": _numbers(choice) if isinstance(choice, Int8) else None})
        if isinstance(choice, Int8):
            own = {name: getattr(choice.channels, name) for name in _STATISTICS}
            own |= {"smoothing": choice.smoothing, "apart": choice.apart}
            arrays |= {f"{number}.{name}": np.ascontiguousarray(array) for name, array in own.items()}
    (folder / _INDEX).write_text(json.dumps(index), encoding="utf-8")
    save_file(arrays, folder / _ARRAYS)


def read_plan(folder: Path) -> QuantPlan | None:
    if not (folder / _INDEX).exists():
        return None
    arrays, plan = load_file(folder / _ARRAYS), dict[str, Choice]()
    for number, entry in enumerate(json.loads((folder / _INDEX).read_bytes())):
        choice: Choice = Int8Rows()
        if own := entry["int8"]:
            choice = Int8(
                arrays[f"{number}.smoothing"],
                np.float32(own["step"]),
                np.uint8(own["zero_point"]),
                own["least_peak"] and np.float32(own["least_peak"]),
                own["signed"],
                arrays[f"{number}.apart"],
                Channels(own["rows"], **{name: arrays[f"{number}.{name}"] for name in _STATISTICS}),
            )
        plan |= dict.fromkeys(entry["ids"], choice)
    return plan


def _numbers(choice: Int8) -> dict[str, float | None]:
    return {
        "step": float(choice.step),
        "zero_point": int(choice.zero_point),
        "least_peak": None if choice.least_peak is None else float(choice.least_peak),
        "signed": choice.signed,
        "rows": choice.channels.rows,
    }
