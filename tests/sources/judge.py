"""Releases a case's model with `load`, `export` and `attach_tokenizer`, and compares it with its library."""

import json
import re
from typing import Literal, NamedTuple

import numpy as np

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.export import export
from steps.load import load
from steps.samples.batches import tokenizer_of
from tests.sources.material import thinned
from tests.tokenizing import open_text_model

TOLERANCE = 1e-4
"""As a share of the output's largest value."""


class Verdict(NamedTuple):
    kind: Literal["matched", "refused", "silently different", "failed"]
    """`failed` is a crash, or a refusal that names nothing in the case."""
    detail: str = ""


def release(source, work, pairs):
    model = run_step(export, work, run_step(load, work, source=source).artifact).artifact
    return run_step(attach_tokenizer, work, model, pairs=pairs, expose_tokens=True).artifact


def answers(model, feed):
    """Each row's outputs, from one padded batch."""
    outputs = open_text_model(model.path)(feed["text"], feed.get("text_pair"))
    by_token = {spec.name for spec in model.info.released_outputs if spec.shape[1:2] == ["sequence"]}
    return [
        {name: array[i][real == 1] if name in by_token else array[i] for name, array in outputs.items()}
        for i, real in enumerate(outputs["attention_mask"])
    ]


def judge(folder, work):
    case = json.loads((folder / "case.json").read_text())
    feed = case["feed"]
    if case["settings"].get("stripped_by_caller"):
        feed = {name: [text.strip() for text in texts] for name, texts in feed.items()}
    try:
        model = release(folder / "model", work, "text_pair" in feed)
        rows = answers(model, feed)
    except StepError as error:
        is_named = _names(folder / "model") & {
            word.rstrip(".") for word in re.findall(r"[\w.]+", error.message)
        }
        return Verdict("refused" if is_named else "failed", " ".join(error.message.split()))
    except Exception as error:
        return Verdict("failed", f"{error!r:.300}")
    if case["settings"].get("activation", model.info.activation) != model.info.activation:
        return Verdict("silently different", f"the activation is {model.info.activation}")
    with np.load(folder / "expected.npz") as file:
        expected = {(key.split("/")[0], int(key.split("/")[1])): file[key] for key in file}
    # A prompt may leave a row no token to pool. Its max is then -1e9 here, and not finite in newer libraries.
    empty = {
        (name, i)
        for (name, i), theirs in expected.items()
        if not np.isfinite(theirs).all() and len(rows[i]["input_ids"]) <= tokenizer_of(model).prompt_length
    }
    expected = {key: theirs for key, theirs in expected.items() if key not in empty}
    # Ids first, as they explain most.
    for (name, i), theirs in sorted(expected.items(), key=lambda item: item[0][0] != "input_ids"):
        ours = thinned(rows[i].get(name, np.zeros(0)))
        scale = max(np.abs(array).max(initial=0) for key, array in expected.items() if key[0] == name)
        if ours.shape != theirs.shape or not (np.abs(ours - theirs) <= TOLERANCE * scale).all():
            row = [texts[i][:60] for texts in feed.values()]
            shown = [
                array.ravel()[:50].round(4).tolist() if array.dtype.kind == "i" else array.ravel()[:3]
                for array in (ours, theirs)
            ]
            return Verdict("silently different", f"{name} of {row!a}: ours {shown[0]}, theirs {shown[1]}")
    return Verdict("matched")


def _names(model):
    """Its files, the keys of its settings, and its modules."""
    names = {path.name for path in model.rglob("*.*")}
    for path in model.rglob("*.json"):
        names.update(re.findall(r'"([a-z]+_\w+)":', path.read_text("utf-8")))
    return names | {path.name.partition("_")[2] for path in model.glob("[0-9]_*")}
