"""Opens a checkpoint as its library saved it, and identifies its format, family and tensors."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from engine import Json, StepError
from steps.checkpoint.config import Config, Library, flatten, model_type_of
from steps.families import families
from steps.files.text_files import read_json
from steps.sources.checkpoints import recognise, static_names
from steps.sources.checkpoints.adapter import OpenAdapter, open_adapter
from steps.sources.checkpoints.formats import CONFIG_NAMES, CheckpointFormat
from steps.sources.checkpoints.readers import Loaders, open_weights
from steps.sources.names import nearest_file
from steps.wording import some


@dataclass(frozen=True)
class Source:
    name: str
    """What messages call its weights."""
    format: CheckpointFormat
    library: Library
    model_type: str
    config: Config
    match: recognise.Match
    loaders: Loaders
    adapter: OpenAdapter | None


def open_checkpoint(folder: Path, names: Collection[str], weights: str, config_path: Path | None) -> Source:
    """`names` lists the files below `folder`, and `weights` is what `find_weights` found among them."""
    name = "the folder" if weights == "." else weights
    loaders, adapter = open_weights(folder / weights), open_adapter(folder, names)
    if adapter:
        loaders = adapter.merged(loaders)
    numbered = static_names.are_numbered(loaders)
    library = "paddlenlp" if numbered else recognise.find_library(loaders)
    config_path = config_path or folder / _find_config(names, weights, library)
    values = flatten(read_json(config_path))
    if adapter:
        values = adapter.config(values)
    if library is None:
        raise _unrecognised(loaders, name, values, config_path.name)
    model_type = _model_type(library, values, config_path.name)
    config = Config(values, families()[library, model_type], config_path.name)
    if numbered:
        match = static_names.match_numbers(loaders, config)
    else:
        match = recognise.match_names(loaders, config.family.naming, name)
    # Only paddle.static.save puts variables' names, as opposed to attributes', into one file.
    static = numbered or (library == "fluid" and weights in names)
    return Source(
        name, "paddle-static" if static else library, library, model_type, config, match, loaders, adapter
    )


def stated_config(folder: Path, names: Collection[str], weights: str, library: Library) -> Json | None:
    """The source's own, which `config` may have replaced because it cannot be read."""
    try:
        return flatten(read_json(folder / _find_config(names, weights, library)))
    except StepError:
        return None


def _find_config(names: Collection[str], weights: str, library: Library | None) -> str:
    wanted = [name for name, libraries in CONFIG_NAMES.items() if library in (*libraries, None)]
    if found := nearest_file(names, weights, wanted):
        return found
    raise StepError(
        f"the source has weights but no {' or '.join(wanted)}",
        hint="If the config is in the folder above, name that folder as the source. If it is elsewhere, "
        "name it with load's `config`. Weights that are not an encoder's need `layer`.",
        option="source",
    )


def _model_type(library: Library, values: Json, config_name: str) -> str:
    known = [model_type for owner, model_type in families() if owner == library]
    claimed = next((name for name in known if families()[library, name].claims(values)), None)
    model_type = claimed or (model_type_of(values) if len(known) > 1 else known[0])
    if model_type is None:
        raise StepError(
            f"{config_name} has no model_type, and the families differ in ways that the weights do not show",
            hint=f"Add one of these to it: {', '.join(known)}.",
        )
    if model_type not in known:
        raise _unknown_family(model_type, config_name, known)
    return model_type


def _unrecognised(loaders: Loaders, weights_name: str, values: Json, config_name: str) -> StepError:
    model_type, known = model_type_of(values), {model_type for _, model_type in families()}
    if model_type and model_type not in known:
        return _unknown_family(model_type, config_name, known)
    return StepError(
        f"{weights_name} has no encoder layers under any name that load knows. "
        f"It holds: {some(list(loaders)) or 'no tensors'}",
        hint="For a model of your own, give load its code with `layer`.",
    )


def _unknown_family(model_type: str, config_name: str, known: Collection[str]) -> StepError:
    return StepError(
        f'{config_name} is for a "{model_type}" model, not an encoder family that load reads',
        hint=f"They are {', '.join(sorted(known))}. "
        "For another, export it to ONNX with its own library and load that file.",
    )
