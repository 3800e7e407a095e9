"""From a source's files to the canonical checkpoint."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from posixpath import basename
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from engine import Context, StepError
from steps.checkpoint import store
from steps.checkpoint.store import Contents, SentenceSettings, StoredTensor
from steps.checkpoint.tensors import is_linear_weight, template
from steps.sources.checkpoints.checks import check_tensors, check_values
from steps.sources.checkpoints.formats import CheckpointFormat, find_weights
from steps.sources.checkpoints.readers import Arrays
from steps.sources.checkpoints.sentence_files import listing_among
from steps.sources.checkpoints.sentence_modules import read_sentence_modules, read_sentence_settings
from steps.sources.checkpoints.setfit import read_setfit
from steps.sources.checkpoints.source import Source, open_checkpoint, stated_config
from steps.sources.checkpoints.vocabulary import check_vocabulary
from steps.sources.names import nearest_file
from steps.sources.original import Original, keep_original
from steps.text.files import TOKENIZER_FILES, record_library
from steps.wording import some

_COLUMNS_AT_ONCE = 16


def convert(
    folder: Path,
    names: Collection[str],
    context: Context,
    format: CheckpointFormat | None,
    file: str | None,
    config_path: Path | None,
) -> None:
    weights = find_weights(names, format, file)
    assert weights is not None, "needed_files found the checkpoint"
    context.progress("reading the weights")
    source = open_checkpoint(folder, names, weights, config_path)
    if format not in (None, source.format):
        raise StepError(
            f"format is {format}, but {source.name} is in the {source.format} format",
            hint="Remove `format`: it is detected.",
            option="format",
        )

    arrays, source_names = _read_arrays(source, context.note), dict(source.match.names)
    decoder_is_words = "decoder" in arrays and np.array_equal(arrays["decoder"], arrays.get("words", ()))
    if decoder_is_words:
        del arrays["decoder"]
    listing = listing_among(names)
    modules, dense = read_sentence_modules(folder, names, listing) if listing else ([], {})
    setfit = read_setfit(folder, names, listing) if listing else None
    if setfit:
        dense |= setfit.tensors
        source.config.values |= setfit.config
        if setfit.head.refusal:
            context.note(f"SetFit's head is not used: {setfit.head.refusal}")
    for name, (source_name, array) in dense.items():
        arrays[name], source_names[name] = _as_float32(array, source_name, context.note), source_name
    contents = Contents(
        library=source.library,
        model_type=source.model_type,
        config_name=source.config.name,
        naming=source.config.family.naming,
        prefix=source.match.prefix,
        layers=source.match.layers,
        tensors={
            name: StoredTensor(source_name=source_names[name], shape=array.shape)
            for name, array in arrays.items()
        },
        decoder_is_words=decoder_is_words,
        sentence_modules=modules,
        sentence_settings=read_sentence_settings(folder, names, listing) if listing else SentenceSettings(),
        setfit=setfit.head if setfit else None,
    )
    check_tensors(contents, source)
    check_values(arrays, contents, source)
    record_library(context.out / "tokenizer", source.library)
    check_vocabulary(context.out / "tokenizer", contents, context.note)

    store.write_contents(context.out, contents)
    store.write_config(context.out, source.config.values)
    if (stated := stated_config(folder, names, weights, source.library)) is not None:
        stated = source.adapter.config(stated) if source.adapter else stated
        store.write_stated(context.out, stated | (setfit.config if setfit else {}))
    store.write_weights(context.out, arrays)
    if source.format in ("huggingface", "paddlenlp"):
        # What came out of an archive in a hub repository has no address of its own.
        pin = {} if folder.is_relative_to(context.scratch) else context.pin or {}
        original = Original(
            weights=weights,
            config=None if config_path else nearest_file(names, weights, [source.config.name]),
            names=[name for name in names if basename(name).lower() not in TOKENIZER_FILES],
            hub=(pin["repository"], pin["commit"]) if "commit" in pin else None,
        )
        keep_original(original, folder, config_path, context.out)
    _report(source, sum(array.size for array in arrays.values()), context)


def _read_arrays(source: Source, note: Callable[[str], None]) -> Arrays:
    arrays: Arrays = {}
    joined: Arrays = {}
    naming, uses = source.config.family.naming, Counter(source.match.names.values())
    for name, source_name in source.match.names.items():
        array = joined.pop(source_name) if source_name in joined else source.loaders[source_name]()
        index, count = naming.slices.get(template(name), (0, 1))
        uses[source_name] -= 1
        if uses[source_name]:
            joined[source_name] = array
        if count > 1:
            array = np.array_split(np.atleast_1d(array), count, axis=0 if naming.transposed else -1)[index]
        if array.dtype.kind in "iu":
            source.config.refuse_unsupported()  # Names the config's quantization, if it has one.
        transposed = naming.transposed and is_linear_weight(name)
        arrays[name] = _as_float32(array.T if transposed else array, source_name, note)
    return arrays


def _as_float32(array: NDArray[Any], source_name: str, note: Callable[[str], None]) -> NDArray[Any]:
    if array.dtype == np.float64:
        note("the weights are float64; rounding them to float32")
    elif array.dtype not in (np.float16, ml_dtypes.bfloat16, np.float32):
        raise StepError(
            f"{source_name} holds {array.dtype} values, not floating-point weights",
            hint="Load the checkpoint as it was before quantizing.",
        )
    with np.errstate(over="ignore"):  # Infinities are reported by name later.
        return _in_row_order(array) if np.isfortran(array) else np.asarray(array, np.float32, order="C")


def _in_row_order(array: NDArray[Any]) -> NDArray[np.float32]:
    """A few columns at a time, which stay in the CPU's cache: three times as fast as NumPy's own copy."""
    result = np.empty(array.shape, np.float32)
    for start in range(0, array.shape[-1], _COLUMNS_AT_ONCE):
        result[..., start : start + _COLUMNS_AT_ONCE] = array[..., start : start + _COLUMNS_AT_ONCE]
    return result


def _report(source: Source, parameters: int, context: Context) -> None:
    layers, unused = source.match.layers, source.match.unused
    size = f"{parameters / 1e6:.0f}M" if parameters >= 1e6 else f"{parameters:,}"
    context.findings.summary = f"{source.format} {source.model_type}, {layers} layers, {size} parameters"
    context.findings.details |= {
        "format": source.format,
        "family": source.model_type,
        "layers": layers,
        "parameters": parameters,
        "unused": unused,
    }
    # With the pad id 1, both versions number real tokens alike.
    is_paddlenlp_roberta = (source.library, source.model_type) == ("paddlenlp", "roberta")
    if is_paddlenlp_roberta and source.config.values.get("pad_token_id") not in (1, "1"):
        context.note(
            "positions are numbered as PaddleNLP 2.5 and later do; if 2.4 trained this model, "
            "give load a `config` whose model_type is roberta-2.4"
        )
    if unused:
        context.note(f"not part of any model that export builds, so left out: {some(unused)}")
