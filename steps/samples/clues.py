"""All that the reader goes by: what a name says, what a value is, and what the model's labels are."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from steps.artifacts import ModelInfo
from steps.samples.tables import name_key
from steps.tasks import task_named
from steps.tasks.parts.labels import class_finder, class_number, items

# As `name_key` spells them. Each pair's first name is also that of a single text.
PAIRS = [
    ("text", "textpair"),
    *((f"{stem}1", f"{stem}2") for stem in ("text", "sentence", "question")),
    ("texta", "textb"),
    ("premise", "hypothesis"),
    *((ask, to) for ask in ("question", "query") for to in ("context", "passage", "text", "sentence")),
]
TEXTS = {"sentence", "tokens", *(first for first, _ in PAIRS)}
PROSE = {"text", "review", "comment", "message", "tweet", "body", "content", "文本", "评论", "内容", "句子"}
LABELS = {"label", "labels", "goldlabel", "nertags", "标签"}
CLASSES = {"tags", "class", "target", "sentiment", "category", "topic", "intent", "类别"}
SCORES = {"score", "target"}
_NAMES = {"id", "title", "answer", "rating", "stars"}.union(TEXTS, PROSE, LABELS, CLASSES, SCORES, *PAIRS)

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
# What spreadsheets and data frames write where a value is lacking.
_LACKING = re.compile(r"-*|n/?a|nan|null|none|-?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE)
# Letters that stand alone, as they do not in an id or an address. Thai, Japanese and Chinese have no spaces.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|(?<!\S)\W*[^\W\d_][^\s\d_@/]*(?!\S)")
_SAMPLED_ROWS, _SAMPLED_CHARACTERS = 400, 200


@dataclass(frozen=True)
class Model:
    """What a model's labels may be."""

    names: list[str]
    count: int
    """Of its classes. 0 if it has none."""
    gives_scores: bool
    is_multi_label: bool
    find: Callable[[str], int | None]
    label_columns: tuple[str, ...]

    @classmethod
    def of(cls, info: ModelInfo) -> "Model":
        task, names = task_named(info.task), info.labels or []
        width = next((spec.shape[-1] for spec in info.outputs if spec.role == "logits" and spec.shape), 0)
        count = (len(names) or (width if isinstance(width, int) else 0)) if task.has_labels else 0
        is_multi = info.problem_type == "multi_label_classification"
        gives_scores = task.embeds or (count == 1 and not is_multi)
        return cls(names, count, gives_scores, is_multi, class_finder(names), task.label_columns)

    def is_name(self, cell: Any) -> bool:
        """One of its names, or a list of them. A number may be anything, even where a class is so named."""
        if is_number(cell) or not self.names:
            return False
        parts = [cell] if self.find(str(cell)) is not None else items(cell, [])
        return bool(parts) and all(self.find(str(part)) is not None for part in parts)

    def is_label(self, cell: Any) -> bool:
        if self.gives_scores:
            return is_number(cell)
        parts = [str(part) for part in items(cell, [])]
        return self.is_name(cell) or all(
            self.find(part) is not None or class_number(part, self.count) is not None for part in parts
        )


def is_known(name: str) -> bool:
    return name_key(name) in _NAMES or all(word in _NAMES for word in name_words(name) or [""])


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def is_number(cell: Any) -> bool:
    return _NUMBER.fullmatch(str(cell)) is not None or str(cell).casefold() in ("true", "false")


def is_lacking(cell: Any) -> bool:
    return _LACKING.fullmatch(str(cell)) is not None


def word_count(cell: Any) -> int:
    text = " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    return 0 if is_number(cell) else len(_WORD.findall(text[:_SAMPLED_CHARACTERS]))


def is_sentence(cell: Any) -> bool:
    return word_count(cell) > 2


def mostly(test: Callable[[Any], Any], column: Sequence[Any]) -> bool:
    """Of the cells that hold something."""
    cells = [cell for cell in column if not is_lacking(cell)][:: len(column) // _SAMPLED_ROWS + 1]
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def are_classes(column: Sequence[Any]) -> bool:
    """A few short values, over and over."""
    counts = Counter(map(str, column))
    return 3 * len(counts) <= 2 * len(column) and mostly(
        lambda cell: counts[str(cell)] > 1 and not is_sentence(cell), column
    )
