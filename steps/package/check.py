"""Holds a package, read as its consumers read it, to the model that it was made from."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from engine import Gate, StepError
from steps.artifacts import OnnxModel
from steps.layouts.parts.layout import Consumer, Job, Layout
from steps.layouts.parts.tokenizer import text_setup
from steps.measure.compare import Compared, shares_of_scale
from steps.model.tensor import Array, Tensors
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.samples import builtin_texts, generated_feeds
from steps.text.feeds import role_of, token_feeds

# Both run the same weights on the same batches, so only the order of a sum may differ.
_TOLERANCE = 1e-4
_BATCH = 4
_REFUSALS: tuple[type[Exception], ...] = (ValueError, *RUNTIME_ERRORS)


def check_answers(layout: Layout, job: Job) -> Gate:
    model = job.model
    validated = _on_texts(job) if layout.tokenizes else _as_released(model)
    takes_texts = layout.tokenizes or model.info.text
    samples = _texts(model, _BATCH if layout.batches else 1) if takes_texts else generated_feeds(model.info)
    gaps, rows = [], 0
    try:
        consumer = layout.open(job)
        for feeds, wanted in _answers(validated, samples):
            given = consumer(feeds)
            gaps += [_gap(wanted[name], given.get(name)) for name in wanted]
            rows += len(next(iter(feeds.values())))
    except _REFUSALS as error:
        raise StepError(f"the package does not run: {error}", hint="Try another `layout`.") from None
    if not gaps:
        raise StepError(
            "the model takes none of the sample inputs, so its package cannot be checked",
            hint="Give its inputs their `roles`, or fix the axes that it takes in one size only.",
        )
    kind = "built-in texts" if takes_texts else "generated rows"
    return Gate(
        name="the package answers as the model does",
        passed=max(gaps) <= _TOLERANCE,
        measured=f"within {max(gaps):.1g} of the model on {rows} {kind}",
        limit=f"{_TOLERANCE:g} of an output's largest value, or of 1",
        hint="This layout's consumers would change the answers. Try another `layout`.",
    )


def _answers(validated: Consumer, samples: list[Tensors]) -> Iterator[tuple[Tensors, Tensors]]:
    for feeds in samples:
        with suppress(*RUNTIME_ERRORS):  # A model need not take every generated shape.
            yield feeds, validated(feeds)


def _as_released(model: OnnxModel) -> Consumer:
    return partial(run_session, open_session(model.path, extensions=True, library=model.library, quiet=True))


def _on_texts(job: Job) -> Consumer:
    """The core behind the source's tokenizer, whose tokens an attached one has been shown to give."""
    info, session, setup = job.model.info, open_session(job.model.core_path, quiet=True), text_setup(job)

    def answer(texts: Tensors) -> Tensors:
        pairs = texts["text_pair"].tolist() if "text_pair" in texts else None
        tokens = setup.source.encode(texts["text"].tolist(), pairs, max_length=setup.max_length)
        outputs = run_session(session, token_feeds(info, tokens))
        return {role_of(spec): outputs[spec.name] for spec in info.outputs}

    return answer


def _texts(model: OnnxModel, size: int) -> list[Tensors]:
    """The last text is long, so it goes alone."""
    data = builtin_texts("validation", model.info)
    columns = {"text": data.texts, "text_pair": data.pairs}
    last = len(data.texts) - 1
    parts = [*(slice(start, min(start + size, last)) for start in range(0, last, size)), slice(last, None)]
    return [
        {name: np.array(column[part], object) for name, column in columns.items() if column} for part in parts
    ]


def _gap(wanted: Array, given: Array | None) -> float:
    if given is None:
        return np.inf
    if np.array_equal(wanted, given):
        return 0
    return shares_of_scale([Compared(wanted, given)], least_scale=1)[0] or 0
