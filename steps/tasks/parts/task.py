"""All that a task means. The defaults are those of a model whose task is not known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.artifacts import EncoderInfo, ModelInfo, Side
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.store import Contents
from steps.model.encoder import Stages
from steps.model.roles import OutputPrecision, Pooling
from steps.tasks.parts.decisions import Decider, Evidence
from steps.tasks.parts.reading import Decode, Reading
from steps.tasks.parts.scores import Labelled, Scores
from steps.text.feeds import length_limits
from steps.text.source import SourceTokenizer, Tokens

Shapes = Mapping[str | None, list[int | str]]
"""Of a graph's outputs, by role."""


class HeadOptions(NamedTuple):
    pooling: Pooling | None = None
    normalize: bool | None = None
    truncate_dim: int | None = None
    output_precision: OutputPrecision | None = None


Head = dict[str, Stages]
"""By each output's role, what is done to the token vectors."""


@dataclass(frozen=True, kw_only=True)
class Task:
    # Its head.
    head: Callable[[OpenCheckpoint, HeadOptions], Head] = lambda _checkpoint, _options: {}
    classes: tuple[str, ...] = ()
    """How the libraries' model classes for it end."""
    is_trained: bool = False
    """Not every checkpoint has the weights for it."""
    is_left_by_pretraining: bool = False
    """Having those weights says nothing of what a model is for."""
    reads_modules: bool = False
    """It follows sentence-transformers' modules, and takes `HeadOptions`."""
    claims: Callable[[Contents], bool] = lambda _contents: False
    """Whether the files around a checkpoint show that it is for this task, whatever its config says."""
    is_specialised: bool = False
    """It is never assumed or offered: it is asked for, or it `claims` the checkpoint."""
    extends: str | None = None
    """The task whose trained head it builds on."""

    # Its outputs.
    outputs: tuple[str, ...] = ()
    """Their roles."""
    recognises: Callable[[Shapes, EncoderInfo], bool] = lambda _shapes, _encoder: False
    """Whether a graph of unknown origin gives this task's outputs."""
    precedence: int = 0
    """Of the tasks that recognise a graph, the highest has it."""
    has_labels: bool = False
    has_problem_type: bool = False
    hub_tag: str | None = None
    """The hub's `pipeline_tag` for it."""
    by_token: bool = False
    """Its outputs are read beside the tokens, so an attached tokenizer exposes them."""
    needs_vocabulary: bool = False
    """Its outputs are token ids' scores, so a release has the tokenizer's files in any case."""

    # Its inputs.
    asks_questions: bool = False
    """It always reads two texts: a question, and the passage that it is about."""
    always_pairs: bool = False
    """An attached tokenizer takes two texts unasked."""
    sides: Callable[[OpenCheckpoint], list[Side]] = lambda _checkpoint: []
    """The ways in which it reads a text, where that is more than a prompt."""
    takes_pairs: Callable[[ModelInfo], bool] = lambda _info: False
    """Whether the outputs suggest that this model reads two texts."""
    pairs_advice: Callable[[bool], str] = lambda _pairs: ""
    """What a first recipe says of that guess."""
    embeds: bool = False
    """Pairs in a data file are texts to embed one by one, and then to compare."""
    own_limits: Callable[[SourceTokenizer], dict[str, int | None]] = lambda _source: {}
    """Where texts are cut for this task alone, by who says so. They overrule the tokenizer's limit."""
    sample: Callable[[str, SourceTokenizer], str] = lambda text, _tokenizer: text
    """Suits a built-in text to it, for validation."""
    compared: Callable[[Tokens, SourceTokenizer], NDArray[np.bool_]] = lambda tokens, _: tokens.mask != 0
    """The positions at which its outputs are compared."""

    # Its answers.
    decode: Decode | None = None
    """What a person wants of a row's outputs. None leaves them as they are. Releases carry its source, so it
    keeps to what `steps.answers` allows."""
    finds_spans: bool = False
    """`decode` needs each window's passage, and merges the windows itself."""
    word: Callable[[SourceTokenizer, int], str] | None = None
    """How its answers spell a token, if they name any."""
    takes_schema: bool = False
    """Its first text names what to find, and its answer is `spans`."""
    choices: tuple[str, ...] = ()
    """The fields of `Choices` that it reads."""
    show: Callable[[Reading, Json], list[str]] = lambda _model, _answer: []
    """The same, as lines for a terminal."""
    decider: Callable[[Evidence], Decider | None] = lambda _evidence: None
    """What a model and its source are to agree on, if the model has the outputs for it."""
    metrics: Callable[[Labelled], Scores | None] = lambda _data: None
    """Reads the labels. None if this model cannot be scored on such data."""
    label_columns: tuple[str, ...] = ()
    """What a data file may call its labels, besides the usual names."""

    def text_limits(self, info: ModelInfo, source: SourceTokenizer) -> dict[str, int]:
        """By who says so. By default, texts are cut at the least of them."""
        stated = {"sentence_bert_config.json": source.sentence_max_length} if info.pooling else {}
        own = {origin: limit for origin, limit in (stated | self.own_limits(source)).items() if limit}
        return length_limits(info, None if own else source) | own
