"""Reads SetFit's head, a pickled logistic regression, as a linear layer. No code is run."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from engine import Json, StepError
from steps.checkpoint.store import SetFitHead
from steps.files.text_files import read_bytes, read_json, typed
from steps.sources.checkpoints.joblib_file import read_joblib
from steps.sources.checkpoints.pickles import Collected, RefusedError, explained
from steps.sources.checkpoints.sentence_files import SETFIT_CONFIG, SETFIT_HEAD
from steps.sources.checkpoints.sentence_modules import Named
from steps.sources.names import nearest_file


class _Logistic(Collected):
    pass


class _EachLabel(Collected):
    """A logistic regression for each."""


_STAND_INS = {
    ("sklearn.linear_model._logistic", "LogisticRegression"): _Logistic,
    ("sklearn.multiclass", "OneVsRestClassifier"): _EachLabel,
    ("sklearn.preprocessing._label", "LabelBinarizer"): Collected,
}


class _Settings(BaseModel):
    labels: list[str | int] | None = None
    normalize_embeddings: bool | None = None


class SetFit(NamedTuple):
    head: SetFitHead
    tensors: Named
    config: Json
    """The keys that say what a classifier's logits are."""


def read_setfit(folder: Path, names: Collection[str], listing: str) -> SetFit | None:
    """A head that cannot be read is no error yet: the embedding can be exported without it."""
    file, config = (nearest_file(names, listing, [name]) for name in (SETFIT_HEAD, SETFIT_CONFIG))
    if file is None:
        return None
    try:
        settings = typed(_Settings, read_json(folder / config) if config else {}, SETFIT_CONFIG)
        content = read_bytes(folder / file)
        with explained(folder / file, "a SetFit head", ""):
            try:
                return _described(read_joblib(content, _STAND_INS), settings)
            except RefusedError as name:
                refusal = f"{SETFIT_HEAD} has {str(name)[:100]}, and only logistic regressions are read"
    except StepError as error:
        refusal = error.message.replace(f"{folder}/", "")
    return SetFit(SetFitHead(refusal=refusal), {}, {})


def _described(head: Any, settings: _Settings) -> SetFit:
    if isinstance(head, _EachLabel):
        parts, classes = head.state["estimators_"], head.state["classes_"]
        is_multi_label = head.state["label_binarizer_"].state["y_type_"] == "multilabel-indicator"
        is_each_alone = True
    elif isinstance(head, _Logistic):
        parts, classes, is_multi_label, is_each_alone = (
            [head],
            head.state["classes_"],
            False,
            _is_one_against_rest(head.state),
        )
    else:
        raise ValueError("it holds no logistic regression")
    # With the bias as its last column.
    matrix = np.vstack([_with_bias(part.state) for part in parts])
    if len(matrix) == 1 and not is_multi_label:
        matrix, is_each_alone = np.vstack([-matrix, matrix]), True
    if len(matrix) != len(classes):
        raise ValueError("its weights do not fit its classes")
    by_number = settings.labels and classes.dtype.kind in "iu"
    if by_number and not 0 <= classes.min() <= classes.max() < len(settings.labels or ()):
        raise ValueError(f"it has more classes than {SETFIT_CONFIG} has labels")
    labels = [settings.labels[each] if settings.labels and by_number else each for each in classes.tolist()]
    weights = {"weight": ("coef_", matrix[:, :-1].T), "bias": ("intercept_", matrix[:, -1])}
    return SetFit(
        SetFitHead(
            normalize=bool(settings.normalize_embeddings),
            shares_sigmoids=is_each_alone and not is_multi_label,
        ),
        {
            f"setfit.{kind}": (f"{own} in {SETFIT_HEAD}", array.astype(np.float32))
            for kind, (own, array) in weights.items()
        },
        {
            "id2label": {str(number): str(label) for number, label in enumerate(labels)},
            "problem_type": f"{'multi' if is_multi_label else 'single'}_label_classification",
        },
    )


def _with_bias(state: Json) -> Any:
    matrix = np.column_stack([state["coef_"], np.broadcast_to(state["intercept_"], len(state["coef_"]))])
    # A softmax over z and -z is the sigmoid of 2z.
    return matrix * 2 if len(matrix) == 1 and state.get("multi_class") == "multinomial" else matrix


def _is_one_against_rest(state: Json) -> bool:
    if state.get("multi_class") in ("ovr", "warn", "multinomial"):
        return bool(state["multi_class"] != "multinomial")
    version = tuple(map(int, re.findall(r"[0-9]{1,4}", str(state.get("_sklearn_version")))[:2]))
    return bool(state["solver"] == "liblinear" or (state["solver"] == "newton-cholesky" and version < (1, 6)))
