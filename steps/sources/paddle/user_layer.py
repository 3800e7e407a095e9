"""A checkpoint that is the user's own Paddle layer: its code, and its weights by name."""

import inspect
import json
import linecache
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from engine import StepError, did_you_mean
from steps.artifacts import TensorSpec
from steps.sources.paddle.runtime import paddle_reason
from steps.wording import bullets

if TYPE_CHECKING:
    from steps.sources.paddle.source_layer import SourceLayer

_CODE, _RECORD, _WEIGHTS = "layer.py", "layer.json", "weights.safetensors"


def write_layer(code: bytes, factory: str, weights: Mapping[str, NDArray[Any]], folder: Path) -> None:
    (folder / _CODE).write_bytes(code)
    (folder / _RECORD).write_text(json.dumps({"version": 1, "factory": factory}), encoding="utf-8")
    save_file({name: np.asarray(weights[name], order="C") for name in sorted(weights)}, folder / _WEIGHTS)


def open_user_layer(folder: Path, inputs: Sequence[TensorSpec], note: Callable[[str], None]) -> "SourceLayer":
    """Run the user's code, and return their layer with its weights, in inference mode."""
    import paddle

    from steps.sources.paddle.source_layer import SourceLayer

    factory = json.loads((folder / _RECORD).read_bytes())["factory"]
    path = folder / _CODE
    # Not through importlib, which would write __pycache__ into the artifact. Tracing looks the module up.
    module = sys.modules["recipe_layer"] = types.ModuleType("recipe_layer")
    module.__file__ = str(path)
    with users_errors("the layer's file"):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    if not callable(vars(module).get(factory)):
        names = [name for name, value in vars(module).items() if callable(value)]
        raise StepError(f'the layer\'s file defines no "{factory}"', hint=did_you_mean(factory, names))
    with users_errors(f"{factory}()"):
        layer = vars(module)[factory]()
    if not isinstance(layer, paddle.nn.Layer):
        raise StepError(
            f"{factory}() returned {type(layer).__name__}, not a paddle.nn.Layer", hint="Return the layer."
        )
    _set_weights(layer, load_file(folder / _WEIGHTS), note)
    layer.eval()
    return SourceLayer(layer, keywords(layer, [spec.name for spec in inputs]), named_outputs)


def keywords(layer: Any, names: Sequence[str]) -> list[str] | None:
    """`names` if the layer's `forward` takes them all as keywords. None if it takes them by position."""
    parameters = inspect.signature(getattr(layer.forward, "dygraph_function", layer.forward)).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    known = [
        name for name, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    known = known[1:] if known[:1] == ["self"] else known
    needs_keywords = len(names) > len(known) and inspect.Parameter.VAR_POSITIONAL not in kinds
    if set(names) <= set(known) or (needs_keywords and inspect.Parameter.VAR_KEYWORD in kinds):
        return list(names)
    if misplaced := [name for at, name in enumerate(names) if name in known and known.index(name) != at]:
        raise StepError(
            f'"{misplaced[0]}" has another position in input_spec than in forward({", ".join(known)})',
            hint="Give every input the name of its argument, or list them in the arguments' order.",
            option="input_spec",
        )
    return None


def named_outputs(result: Any) -> dict[str, Any]:
    """What `forward` returned, by name: a mapping's keys, or else `output`, or `output_0`, `output_1`, ..."""

    def flatten(value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Mapping) or hasattr(value, "_asdict"):
            for key, item in (value if isinstance(value, Mapping) else value._asdict()).items():
                yield from flatten(item, str(key) if value is result else f"{name}_{key}")
        elif isinstance(value, list | tuple):
            for index, item in enumerate(value):
                yield from flatten(item, f"{name}_{index}")
        elif value is not None:
            yield name, value

    return dict(flatten(result, "output"))


@contextmanager
def users_errors(what: str) -> Iterator[None]:
    """Report an error of the user's code with its line, in place of our traceback."""
    try:
        yield
    except StepError:
        raise
    except (Exception, SystemExit) as error:
        is_import = isinstance(error, ImportError)
        raise StepError(
            f"{what} failed{_line_of(error)}: {type(error).__name__}: {_reason(error)}",
            hint="The layer's file can import installed packages, but not the files beside it."
            if is_import
            else None,
        ) from None


def _line_of(error: BaseException) -> str:
    """Tracing runs a rewritten copy of the code, and Paddle puts the original's lines in the message."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    places += [(file, int(line)) for file, line in re.findall(r'File "(.+)", line (\d+)', str(error))]
    file, line = next((place for place in reversed(places) if Path(place[0]).name == _CODE), ("", None))
    return f" at line {line} ({linecache.getline(file, line).strip()})" if line else ""


def _reason(error: BaseException) -> str:
    text = str(error).strip()
    if text.startswith("In transformed code:"):
        return paddle_reason(error).removeprefix(f"{type(error).__name__}: ")
    return text


def _set_weights(layer: Any, weights: Mapping[str, NDArray[Any]], note: Callable[[str], None]) -> None:
    """Paddle would only warn of a missing or misshapen tensor, and leave it random."""
    state = layer.state_dict()
    # Tied weights have several names, of which a file may hold one.
    given = {id(tensor): name for name, tensor in state.items() if name in weights}
    faults = [f"{name} is missing" for name, tensor in state.items() if id(tensor) not in given]
    for name in filter(weights.__contains__, state):
        shape, twin = list(state[name].shape), given[id(state[name])]
        if list(weights[name].shape) != shape:
            faults.append(f"{name} is {list(weights[name].shape)}, not {shape}")
        elif twin != name and not np.array_equal(weights[name], weights[twin]):
            faults.append(f"{name} and {twin} differ, but are one tensor in the layer")
    unused = sorted(set(weights) - set(state))
    if faults:
        raise StepError(
            f"the weights do not fit the layer:{bullets(faults)}",
            hint=f"The file has names that the layer lacks, such as {unused[0]}." if unused else None,
        )
    if unused:
        note(f"The layer does not use {len(unused)} of the file's tensors, such as {unused[0]}.")
    for name in given.values():
        state[name].set_value(weights[name].astype(state[name].numpy().dtype, copy=False))
