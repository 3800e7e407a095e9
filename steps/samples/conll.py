"""Reads a CoNLL file: a word and its tags on each line, and an empty line after each sentence."""

import re
from itertools import groupby

from engine import StepError
from steps.files.data_file import DataFile
from steps.files.text_files import read_text
from steps.samples.tables import Row, Sheet, usual_width

# "#" is also a word, so only the usual forms of comment count.
_NO_WORD = re.compile(r"-DOCSTART-|# (id |\w[\w ]* = )")


def conll_table(file: DataFile) -> Sheet:
    """A row for each sentence. The first column has its words, and the last its tags."""
    lines = [
        Row(number, _cells(line.strip(" \t")))
        for number, line in enumerate(read_text(file.path, file.encoding).split("\n"), 1)
        if not _NO_WORD.match(line)
    ]
    width = usual_width([line for line in lines if line.cells])
    if odd := next((line for line in lines if len(line.cells) not in (0, width)), None):
        columns = f"{len(odd.cells)} column{'s' * (len(odd.cells) > 1)}"
        raise StepError(
            f"{file.path}:{odd.line} has {columns}, and most lines have {width}",
            hint="Give a word and its tags on each line, and an empty line after each sentence.",
        )
    sentences = [list(words) for is_text, words in groupby(lines, lambda line: bool(line.cells)) if is_text]
    rows = [
        Row(words[0].line, [[word.cells[at] for word in words] for at in range(width)]) for words in sentences
    ]
    return Sheet(["tokens", *map(str, range(1, width - 1)), "label"][:width], rows)


def _cells(line: str) -> list[str]:
    """Where tabs divide them, a word may have a space in it."""
    return re.split(r" *\t[ \t]*" if "\t" in line else " +", line) if line else []
