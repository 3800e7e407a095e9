"""Compares the fitted model with the one that it was made from, in the installed onnxruntime."""

import filecmp
from functools import partial

import numpy as np

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.model.tensor import Tensors
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.samples import builtin_texts, generated_feeds

_ROWS = 6
# A replaced node runs in another kernel, which may round otherwise.
_TOLERANCE = {"float16": 1e-3}
_DEFAULT_TOLERANCE = 1e-5
_HINT = "Declare a later onnxruntime, or export with an older opset, so that no node is converted."
_open_as_written = partial(open_session, extensions=True, optimize=False, quiet=True)


def check_same(source: OnnxModel, result: OnnxModel, context: Context) -> str:
    """Returns what was compared."""
    if filecmp.cmp(source.path, result.path, shallow=False):
        return "the same bytes"
    answers = _answers(source, context)
    try:
        session = _open_as_written(result.path, library=result.library)
        pairs = [(wanted, run_session(session, feeds)) for feeds, wanted in answers]
    except RUNTIME_ERRORS as error:
        raise StepError(f"the model no longer runs at the lower opsets: {error}", hint=_HINT) from None
    for wanted, given in pairs:
        if name := next((name for name in wanted if not _same(wanted[name], given[name])), None):
            raise StepError(f'the output "{name}" changes at the lower opsets', hint=_HINT)
    return f"outputs on {len(pairs)} batches"


def _answers(model: OnnxModel, context: Context) -> list[tuple[Tensors, Tensors]]:
    session, answers = _open_as_written(model.path, library=model.library), []
    for feeds in _samples(model.info):
        try:
            answers.append((feeds, run_session(session, feeds)))
        except RUNTIME_ERRORS:
            continue  # A model need not take every shape.
    if not answers:
        context.note(
            "The model takes none of the generated inputs, so only `validate` can compare its outputs."
        )
    return answers


def _samples(info: ModelInfo) -> list[Tensors]:
    if info.text is None:
        return generated_feeds(info)
    texts = builtin_texts("validation", info)
    columns = list(zip(info.released_inputs, (texts.texts, texts.pairs), strict=False))
    return [
        {spec.name: np.array(column, object)[rows] for spec, column in columns}
        for rows in (slice(1), slice(1, _ROWS))
    ]


def _same(wanted: np.ndarray, given: np.ndarray) -> bool:
    if np.shape(wanted) != np.shape(given) or np.asarray(wanted).dtype.kind != "f":
        return np.array_equal(wanted, given)
    tolerance = _TOLERANCE.get(np.asarray(wanted).dtype.name, _DEFAULT_TOLERANCE)
    return np.allclose(given, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
