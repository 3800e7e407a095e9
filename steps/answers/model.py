"""What the Python file of a release offers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from engine import Json
from steps.answers.rows import answer_of, in_length_order, ranking, rows_in
from steps.answers.schema import read_schema, spans_for
from steps.targets import this_machine
from steps.tasks.parts.reading import Choices, Decode, Reading


class Model:
    """Call it with a list of texts, and of second texts if it takes pairs. It gives a dict for each."""

    def __init__(self, path: Path, reading: Reading, decode: Decode | None, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        for library in _libraries(path.absolute().parent, reading):
            options.register_custom_ops_library(library)
        self.session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        self._reading, self._decode = reading, decode

    def __call__(
        self,
        texts: Sequence[str],
        pairs: Sequence[str] | None = None,
        *,
        batch_size: int = 16,
        **choices: Any,
    ) -> list[Json]:
        """`choices` are those fields of `Choices` that this model's task has."""
        if foreign := sorted(choices.keys() - set(self._reading.choosable)):
            raise ValueError(f"{foreign[0]} does not apply to this model")
        if batch_size < 1:
            raise ValueError("batch_size must be 1 or more")
        reading = replace(self._reading, choices=Choices(**choices))
        columns = [_strings(column) for column in (texts, pairs) if column is not None]
        names = [value.name for value in self.session.get_inputs()]
        if len(columns) != len(names):
            raise ValueError(f"this model takes {'pairs of' if len(names) == 2 else 'single'} texts")
        if len(columns[0]) != len(columns[-1]):
            raise ValueError(f"{len(columns[0])} texts do not go with {len(columns[1])} pairs")

        def answer_batch(firsts: list[str], seconds: list[str] | None) -> list[Json]:
            feeds = {
                name: np.array(each, object) for name, each in zip(names, (firsts, seconds), strict=False)
            }
            outputs = dict(zip(reading.roles, self.session.run(None, feeds), strict=True))
            return [
                answer_of(row, reading, self._decode) for row in rows_in(outputs, firsts, seconds, reading)
            ]

        size = 1 if reading.hides_padding else batch_size
        return in_length_order(answer_batch, columns[0], None if pairs is None else columns[1], size)

    def rank(self, query: str, documents: Sequence[str], *, batch_size: int = 16) -> list[Json]:
        """For a reranker: each document's `index`, `score` and `text`, the best first."""
        answers = self([query] * len(documents), documents, batch_size=batch_size)
        if answers and "score" not in answers[0]:
            raise ValueError("this model does not give a pair one score, so it cannot rank")
        return ranking(answers)

    def extract(self, texts: Sequence[str], schema: Any, *, batch_size: int = 16) -> list[Json]:
        """For UIE: the spans for a schema such as ["Time", {"Person": ["Company"]}]."""
        return spans_for(
            read_schema(schema), _strings(texts), lambda *both: self(*both, batch_size=batch_size)
        )


def _strings(given: Sequence[str]) -> list[str]:
    """A string would be read as a list of characters, and onnxruntime makes a text of any object."""
    texts = list(given)
    if isinstance(given, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError('give a list of strings, as in ["one text"]')
    return list(map(str, texts))


def _libraries(folder: Path, reading: Reading) -> list[str]:
    """Those of the operators that onnxruntime lacks."""
    import onnxruntime_extensions

    found = [onnxruntime_extensions.get_library_path()]
    if reading.kernels:
        machine = this_machine()
        if machine not in reading.kernels:
            raise RuntimeError(
                f"this model is compiled for {', '.join(reading.kernels)}, and this is {machine}"
            )
        found.append(str(folder / reading.kernels[machine]))
    return found
