"""A tag for each word, which is that of its first token."""

from collections.abc import Callable
from functools import partial
from itertools import chain, takewhile
from typing import Any

from engine import Json, StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.tasks.parts import labels, metrics
from steps.tasks.parts.decisions import label_of_each_token
from steps.tasks.parts.reading import Reader, Row, in_passage, label_of, softmax, span_lines
from steps.tasks.parts.scores import Labelled, Score
from steps.tasks.parts.tags import entities
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.passage import Passage
from steps.text.source import SourceTokenizer

Tags = list[list[str]]


def _decode(model: Reader, row: Row, passage: Passage) -> Json:
    words = passage.words()
    scores = softmax(row.outputs["logits"][[passage.positions[word[0]] for word in words]])
    found = [
        passage.span(words[first][0], words[last][-1])
        | {"label": kind, "score": float(scores[first : last + 1].max(axis=1).mean())}
        for first, last, kind in entities([label_of(model.info, index) for index in scores.argmax(axis=1)])
    ]
    return {"entities": [entity for entity in found if entity["text"]]}


def _metrics(data: Labelled) -> dict[str, Callable[[], Score]]:
    decider, tokenizer, words, names = data.decider, data.tokenizer, data.words, data.info.labels
    if not (decider and tokenizer and words and names):
        return {}

    def score(metric: Callable[[Tags, Tags], float]) -> Score:
        truth = _given_tags(data, words, names)
        starts = [_word_starts(row, tokenizer) for row in words]

        def total(choices: list[Any]) -> float:
            # A word that was cut off takes no tag.
            predicted = [
                [names[tags[start]] if start < len(tags) - 1 else "O" for start in row]
                for tags, row in zip(choices, starts, strict=True)
            ]
            return metric(truth, predicted)

        return Score(lambda row: decider.scores(row).argmax(axis=1), total)

    def accuracy(truth: Tags, predicted: Tags) -> float:
        return metrics.accuracy(list(chain(*truth)), list(chain(*predicted)))

    return {"entity_f1": partial(score, metrics.entity_f1), "accuracy": partial(score, accuracy)}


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
    opening = sum(
        len(part["ids"]) for part in takewhile(lambda part: "ids" in part, tokenizer.template(False))
    )
    before = (" ".join(words[:count]) for count in range(len(words)))
    return [opening + len(tokenizer.compiled.encode(text, add_special_tokens=False)) for text in before]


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
    decode=in_passage(_decode),
    show=lambda _, answer: span_lines(answer["entities"]),
    decider=label_of_each_token,
    metrics=_metrics,
)
