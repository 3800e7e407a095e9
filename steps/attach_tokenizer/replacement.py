"""Compares the tokenizer that the options ask for with the model's own. `validate` sees only the first."""

from itertools import zip_longest

import numpy as np

from engine import Context, StepError
from steps.artifacts import OnnxModel, TensorSpec, TextInput
from steps.measure.compare import is_per_token
from steps.model.tensor import Array, Tensors
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.samples.builtin import builtin_texts
from steps.tasks.parts.metrics import cosine
from steps.text import load_tokenizer
from steps.text.feeds import token_feeds
from steps.text.files import has_tokenizer
from steps.text.hard_texts import hard_texts
from steps.text.source import SourceTokenizer, Tokens

_MOST_ROWS = 32
_LONGEST = 128
_SHOWN_CHARACTERS = 60

Row = tuple[str, str | None]


def own_tokenizer(model: OnnxModel, other: SourceTokenizer, context: Context) -> SourceTokenizer | None:
    """The one that the model came with, if any. `other` must give its tokens the same ids."""
    if not has_tokenizer(model.tokenizer_folder):
        return None
    try:
        own = load_tokenizer(model.tokenizer_folder)
        own.encode([""], max_length=_LONGEST)
    except StepError as error:  # That may be what the options mend.
        context.note(f"the model's own tokenizer was not compared with this one: {error.message}")
        return None
    if moved := [token for token, index in own.ids.items() if other.ids.get(token, index) != index]:
        first = min(moved, key=own.ids.__getitem__)
        raise StepError(
            f"`tokenizer` gives {len(moved)} of the model's {len(own.ids)} tokens other ids than its own "
            f'tokenizer does: "{first}" is {other.ids[first]}, not {own.ids[first]}',
            hint="The model would read other words than it is given. Look for a missing or extra line. "
            "If the model's own tokenizer is the wrong one, give this one to load's `tokenizer`.",
            option="tokenizer",
        )
    return own


def difference(model: OnnxModel, own: SourceTokenizer, other: SourceTokenizer, text: TextInput) -> str | None:
    """How far `other` moves the answers. None where the model would be fed the same."""
    info = model.info.model_copy(update={"text": text})
    usual, length = builtin_texts("validation", info), min(text.max_length, _LONGEST)
    ordinary: list[Row] = list(zip_longest(usual.texts, usual.pairs or ()))
    hard = hard_texts(own, 0) + hard_texts(other, 0)
    unusual: list[Row] = [(each, each if text.pairs else None) for each in dict.fromkeys(hard)]

    def encode(tokenizer: SourceTokenizer, row: Row) -> Tokens:
        return tokenizer.encode([row[0]], None if row[1] is None else [row[1]], max_length=length)

    for rows, kind in ((ordinary, "ordinary"), (unusual, "unusual")):
        encoded = {row: (encode(own, row), encode(other, row)) for row in rows}
        if changed := {row: both for row, both in encoded.items() if _fed(both[0]) != _fed(both[1])}:
            example = min(filter(None, (first for first, _ in changed)), key=len, default="")
            return (
                f"this tokenizer is not the model's own: {len(changed)} of {len(rows)} {kind} built-in texts "
                f"get other tokens, such as {example[:_SHOWN_CHARACTERS]!r}"
                + _effect(model, list(changed.values())[:_MOST_ROWS])
            )
    if count := len(own.ids.keys() ^ other.ids.keys()):
        return (
            f"this tokenizer is not the model's own: {count} tokens are in only one, but in no built-in text"
        )
    return None


def _fed(tokens: Tokens) -> list[list[int]]:
    return [tokens.ids[0].tolist(), (tokens.type_ids[0] * tokens.feeds_types).tolist()]


def _effect(model: OnnxModel, rows: list[tuple[Tokens, Tokens]]) -> str:
    info = model.info

    def answer(tokens: Tokens) -> Tensors:
        outputs = run_session(session, token_feeds(info, tokens))
        return {spec.name: _of_text(outputs[spec.name], spec, tokens.ids.size) for spec in info.outputs}

    try:
        session = open_session(model.core_path, library=model.library, threads=1, quiet=True)
        answers = [(answer(own), answer(other)) for own, other in rows if own.ids.size and other.ids.size]
    except RUNTIME_ERRORS as error:
        return f". The model could not be run with both to see what that changes: {error}"
    moves = [
        _move(spec, *(np.stack([both[side][spec.name] for both in answers]) for side in (0, 1)))
        for spec in (info.outputs if answers else ())
    ]
    return f". On {len(answers)} of those, {'; '.join(moves)}" if moves else ""


def _of_text(output: Array, spec: TensorSpec, length: int) -> Array:
    """The two tokenizers' positions do not match, so tokens' values are taken together."""
    values: Array = np.atleast_2d(output)[0].astype(np.float64)
    if not is_per_token(spec.role, output.ndim):
        return values.ravel()
    if values.ndim == 1:  # A span's score is that of its best place.
        return np.atleast_1d(values[:length].max())
    return np.asarray(values[:length].mean(axis=0)).ravel()


def _move(spec: TensorSpec, own: Array, other: Array) -> str:
    is_scores = spec.role == "logits" and len(spec.shape) == 2
    if own.shape[1] > 1 and not is_scores:
        cosines = [cosine(*both) for both in zip(own, other, strict=True)]
        return (
            f"{spec.name} has a cosine of {np.mean(cosines):.3f} to its own, and {min(cosines):.3f} at worst"
        )
    moved = f"{spec.name} moves by up to {np.abs(own - other).max():.3g}"
    flips = (own.argmax(axis=1) != other.argmax(axis=1)).sum()
    return f"{moved}, and {flips} get another top label" if own.shape[1] > 1 else moved
