"""A tag for each token, from which come the words' tags and the entities."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq

import numpy as np

from engine import Json, StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.model.tensor import Tensors
from steps.tasks.parts import annotations, labels, metrics
from steps.tasks.parts.decisions import label_of_each_token
from steps.tasks.parts.metrics import Floats
from steps.tasks.parts.reading import Reading, Row, softmax
from steps.tasks.parts.scores import Labelled, Scores, span_reader
from steps.tasks.parts.spans import across_windows, span_lines
from steps.tasks.parts.tags import entities
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.passage import Passage
from steps.text.source import SourceTokenizer

Tags = list[list[str]]


def _decode(model: Reading, row: Row) -> Json:
    def find(outputs: Tensors, passage: Passage) -> Iterator[Json]:
        chances, aggregation = softmax(outputs["logits"][passage.positions]), model.choices.aggregation
        tokens = [range(number, number + 1) for number in range(len(chances))]
        words = tokens if aggregation == "simple" else passage.words()
        scores = np.array([_of_word(chances[word.start : word.stop], aggregation) for word in words])
        for first, last, kind in entities(list(map(model.label, scores.argmax(axis=1)))):
            score = float(scores[first : last + 1].max(axis=1).mean())
            yield passage.span(words[first][0], words[last][-1]) | {"label": kind, "score": score}

    return {"entities": across_windows(row, find)}


def _of_word(chances: Floats, aggregation: str) -> Floats:
    if aggregation == "average":
        return np.asarray(chances.mean(axis=0))
    return np.asarray(chances[chances.max(axis=1).argmax() if aggregation == "max" else 0])


def _metrics(data: Labelled) -> Scores | None:
    decider, tokenizer, names = data.decider, data.tokenizer, data.info.labels
    if not (decider and tokenizer and names) or data.pairs:
        return None
    if annotations.are_spans(data.labels):
        kinds = list(dict.fromkeys(kind for name in names for *_, kind in entities([name])))
        read = span_reader(data, _decode, ("logits",))
        return Scores(
            annotations.spans(data.labels, data.texts, data.place, kinds),
            lambda row, outputs: [
                (annotations.ends(each), each["label"]) for each in read(row, outputs)["entities"]
            ],
            {"entity_f1": metrics.micro_f1(set)},
            set,
        )
    words = data.words or [text.split() for text in data.texts]

    opening = sum(
        len(part["ids"]) for part in takewhile(lambda part: "ids" in part, tokenizer.template(False))
    )
    closing = tokenizer.special_count(False) - opening

    def predict(row: int, outputs: Tensors) -> list[str]:
        tags = decider.scores(outputs).argmax(axis=1)
        tags = tags[opening : len(tags) - closing]
        # A word that was cut off takes no tag.
        return [
            names[tags[start]] if start < len(tags) else "O" for start in _word_starts(words[row], tokenizer)
        ]

    accuracy = metrics.each(lambda truth, tags: (sum(map(eq, truth, tags)), len(truth)), metrics.share)
    by_name = {"entity_f1": metrics.micro_f1(entities), "accuracy": accuracy}
    return Scores(_given_tags(data, words, names), predict, by_name, _items)


def _items(tags: Sequence[str]) -> list[metrics.Item]:
    return [((first, last), kind) for first, last, kind in entities(tags)]


def _given_tags(data: Labelled, words: list[list[str]], names: list[str]) -> Tags:
    rows = [tags if isinstance(tags, list) else str(tags).split() for tags in data.labels]
    for row, tags in enumerate(rows):
        if len(tags) != len(words[row]) or not tags:
            raise StepError(
                f"data, {data.place(row)}: {len(words[row])} words have {len(tags)} tags",
                hint="Give a tag for each word, as two lists or as two texts with spaces between the items.",
                option="data",
            )
    numbered = labels.class_lists(rows, names, len(names), data.place)
    return [[names[index] for index in row] for row in numbered]


def _word_starts(words: list[str], tokenizer: SourceTokenizer) -> list[int]:
    before = (" ".join(words[:count]) for count in range(len(words)))
    return [len(tokenizer.compiled.encode(text, add_special_tokens=False)) for text in before]


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    return {"logits": (*checkpoint.family.per_token(checkpoint), checkpoint.classifier("token_head"))}


TASK = Task(
    head=_head,
    classes=("ForTokenClassification",),
    is_trained=True,
    outputs=("logits",),
    recognises=lambda shapes, _: len(shapes.get("logits", ())) == 3,
    hub_tag="token-classification",
    precedence=60,
    has_labels=True,
    by_token=True,
    decode=_decode,
    finds_spans=True,
    choices=("aggregation",),
    show=lambda _, answer: span_lines(answer["entities"]),
    decider=label_of_each_token,
    metrics=_metrics,
    label_columns=annotations.SPAN_COLUMNS,
)
