"""From a source's files to the canonical checkpoint."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from engine import Context, Json, StepError
from steps.common.encoder import store
from steps.common.encoder.config import Config, flatten, model_type_of
from steps.common.encoder.families import FAMILIES, Library
from steps.common.encoder.store import Contents, StoredTensor
from steps.common.encoder.wording import bullets, some
from steps.common.text_files import read_json
from steps.load.checkpoints import checks, recognise, static_names
from steps.load.checkpoints.formats import (
    CONFIG_NAMES,
    LOOKED_FOR,
    CheckpointFormat,
    beside,
    find_weights,
)
from steps.load.checkpoints.readers import Arrays, Loaders, open_weights
from steps.load.checkpoints.sentence_modules import read_sentence_modules
from steps.load.checkpoints.vocabulary import check_vocabulary


def convert(
    folder: Path,
    context: Context,
    format: CheckpointFormat | None,
    file: str | None,
    config_path: Path | None,
) -> None:
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    weights = find_weights(names, format, file)
    if weights is None:
        looked_for = [f"{name}: {files}" for name, files in LOOKED_FOR.items() if format in (None, name)]
        raise StepError(f"the source holds no checkpoint. Looked for:{bullets(looked_for)}", option="source")
    weights_name = "the folder" if weights == "." else weights
    context.progress(f"reading {weights_name}")
    loaders = open_weights(folder / weights)

    numbered = static_names.are_numbered(loaders)
    library = "paddlenlp" if numbered else recognise.find_library(loaders)
    config_path = config_path or _find_config(folder, weights, library)
    values = flatten(read_json(config_path))
    if library is None:
        raise _unrecognised(loaders, weights_name, values, config_path.name)
    found = _format(
        library, numbered or ((folder / weights).is_file() and library == "fluid"), format, weights_name
    )
    model_type = recognise.find_model_type(library, values, config_path.name)
    config = Config(values, FAMILIES[library, model_type], config_path.name)
    if numbered:
        match = static_names.match_numbers(loaders, config)
    else:
        match = recognise.match_names(loaders, config.family.naming, weights_name)

    arrays = _read_arrays(loaders, match, config, context)
    decoder_is_words = "decoder" in arrays and np.array_equal(arrays["decoder"], arrays.get("words", ()))
    if decoder_is_words:
        del arrays["decoder"]
    modules, dense = read_sentence_modules(folder, context.note)
    arrays |= {name: _as_float32(array, source) for name, (source, array) in dense.items()}
    sources = match.names | {name: source for name, (source, _) in dense.items()}
    contents = Contents(
        library=library,
        model_type=model_type,
        config_name=config.name,
        prefix=match.prefix,
        layers=match.layers,
        tensors={name: StoredTensor(source_name=sources[name], shape=a.shape) for name, a in arrays.items()},
        decoder_is_words=decoder_is_words,
        sentence_modules=modules,
    )
    _check_complete(contents, match, config, weights_name)
    checks.check_values(arrays, contents, weights_name)
    check_vocabulary(context.out / "tokenizer", contents, context.note)

    store.write_contents(context.out, contents)
    store.write_config(context.out, values)
    save_file(arrays, context.out / store.WEIGHTS_FILE)
    _report(context, found, contents, arrays, match.unused)


def _find_config(folder: Path, weights: str, library: Library | None) -> Path:
    names = (
        CONFIG_NAMES[library] if library else sorted({n for names in CONFIG_NAMES.values() for n in names})
    )
    for name in beside(weights, names):
        if (folder / name).is_file():
            return folder / name
    raise StepError(
        f"the source has weights but no {' or '.join(names)}",
        hint="Name the model's config with load's `config`. Weights that are not an encoder's need `layer`.",
        option="source",
    )


def _unrecognised(loaders: Loaders, weights_name: str, values: Json, config_name: str) -> StepError:
    model_type, known = model_type_of(values), [model_type for _, model_type in FAMILIES]
    if model_type and model_type not in known:
        return recognise.unknown_family(model_type, config_name, known)
    return StepError(
        f"{weights_name} has no encoder layers under any name that load knows. "
        f"It holds: {some(list(loaders)) or 'no tensors'}",
        hint="For a model of your own, give load its code with `layer`.",
    )


def _format(
    library: Library, static: bool, asked: CheckpointFormat | None, weights_name: str
) -> CheckpointFormat:
    found: CheckpointFormat = "paddle-static" if static else library
    if asked not in (None, found):
        raise StepError(
            f"format is {asked}, but {weights_name} is in the {found} format",
            hint="Remove `format`: it is detected.",
            option="format",
        )
    return found


def _read_arrays(loaders: Loaders, match: recognise.Match, config: Config, context: Context) -> Arrays:
    arrays: Arrays = {}
    for name, source in match.names.items():
        array = loaders[source]()
        if array.dtype == np.float64:
            context.note("the weights are float64; rounding them to float32")
        if array.dtype.kind in "iub":
            config.refuse_unsupported()
        arrays[name] = _as_float32(
            array.T if config.family.naming.transposed and checks.is_linear(name) else array, source
        )
    return arrays


def _as_float32(array: NDArray[Any], source: str) -> NDArray[Any]:
    if array.dtype not in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64):
        raise StepError(
            f"{source} holds {array.dtype} values, not floating-point weights",
            hint="Load the checkpoint as it was before quantizing.",
        )
    with np.errstate(over="ignore"):  # Infinities are reported by name later.
        return np.asarray(array, np.float32, order="C")


def _check_complete(contents: Contents, match: recognise.Match, config: Config, weights_name: str) -> None:
    faults = [f"{name} is missing" for name in match.missing]
    faults = faults or checks.tensor_faults(
        contents, has_token_types=config.values.get("type_vocab_size") != 0
    )
    faults += [f"{name} is not part of the encoder that {config.name} describes" for name in match.foreign]
    if faults:
        config.refuse_unsupported()  # An option that we lack would explain the strange tensors.
        raise StepError(
            f"{weights_name} is not a complete {contents.model_type} checkpoint:{bullets(faults)}",
            hint="No weight is ever made up or left out. Download or save the checkpoint again.",
        )


def _report(
    context: Context, format: CheckpointFormat, contents: Contents, arrays: Arrays, unused: list[str]
) -> None:
    parameters = sum(array.size for array in arrays.values())
    size = f"{parameters / 1e6:.0f}M" if parameters >= 1e6 else f"{parameters:,}"
    context.findings.summary = f"{format} {contents.model_type}, {contents.layers} layers, {size} parameters"
    context.findings.details |= {
        "format": format,
        "family": contents.model_type,
        "layers": contents.layers,
        "parameters": parameters,
        "unused": unused,
    }
    if unused:
        context.note(f"not part of any model that export builds, so left out: {some(unused)}")
