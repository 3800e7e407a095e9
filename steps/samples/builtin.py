"""Model-written texts of many lengths, subjects and languages. No text both calibrates and validates."""

from pathlib import Path
from typing import Literal

from steps.artifacts import ModelInfo
from steps.files.text_files import read_text
from steps.samples.data import Texts, takes_pairs
from steps.tasks import task_named

Purpose = Literal["calibration", "validation"]

# Enough to pass 512 tokens with any vocabulary.
_LONG_TEXT_WORDS = 520


def calibration_texts() -> list[str]:
    return _single_texts("calibration")


def validation_texts() -> list[str]:
    return _single_texts("validation")


def builtin_texts(purpose: Purpose, info: ModelInfo) -> Texts:
    """What suits the model: single texts, pairs, or questions with their contexts. The last row is long."""
    singles = _single_texts(purpose)
    if not takes_pairs(info):
        return Texts(singles)
    name = f"{purpose}-questions.tsv" if task_named(info.task).asks_questions else f"{purpose}-pairs.tsv"
    rows = [line.split("\t") for line in _lines(name)]
    rows.append([rows[0][0], f"{rows[0][1]} {singles[-1]}"])
    return Texts([first for first, _ in rows], [second for _, second in rows])


def _single_texts(purpose: Purpose) -> list[str]:
    texts = _lines(f"{purpose}.txt")
    words = " ".join(sorted(texts, key=len, reverse=True)).split()
    return [*texts, " ".join(words[:_LONG_TEXT_WORDS])]


def _lines(name: str) -> list[str]:
    return read_text(Path(__file__).with_name("texts") / name).rstrip("\n").split("\n")
