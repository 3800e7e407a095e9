import io

import pytest

from engine.errors import UsageError
from steps.artifacts import ModelInfo, TextInput
from steps.commands.texts import from_arguments, from_file, from_standard_input

SINGLE, PAIRS = (
    ModelInfo(step="export", inputs=[], outputs=[], text=TextInput(max_length=8, pairs=pairs))
    for pairs in (False, True)
)


@pytest.fixture
def piped(monkeypatch):
    def read(content, info):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        data = from_standard_input(info)
        return data.texts, data.pairs

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_piped_pairs_are_taken_as_typed(piped, encoding):
    content = 'question\tcontext\r\n\r\n"Où?"\tHe said "here; now\r\n'.encode(encoding)
    assert piped(content, PAIRS) == (["question", '"Où?"'], ["context", 'He said "here; now'])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\tb\nWho?\tIt is\tBob.\n", "standard input:2 has 2 tabs"),
        (b"Who?\n", "standard input:1 has 0 tabs"),
        (b"a\tb\ncaf\xe9\tb\n", "standard input:2 is not UTF-8"),
        (b"\n", "standard input is empty"),
    ],
)
def test_piped_lines_that_are_no_pairs_are_refused(piped, content, message):
    with pytest.raises(UsageError, match=message):
        piped(content, PAIRS)


def test_one_text_goes_with_each_of_several_pairs():
    data = from_arguments(["query"], ["a", "b"], PAIRS)
    assert (data.texts, data.pairs) == (["query", "query"], ["a", "b"])
    with pytest.raises(UsageError, match="2 texts do not go with 3 pairs"):
        from_arguments(["a", "b"], ["c", "d", "e"], PAIRS)


def test_a_files_name_given_as_a_text_gets_a_warning(tmp_path, capsys):
    (path := tmp_path / "texts.txt").touch()
    assert from_arguments([str(path), "long " * 100 + "notes.txt"], [], SINGLE).texts[0] == str(path)
    assert capsys.readouterr().err.count("give --file") == 1


def test_the_columns_that_were_read_are_named(tmp_path, capsys):
    (path := tmp_path / "rows.csv").write_text("id,body\n1,A longer text.\n")
    assert from_file(path, SINGLE).texts == ["A longer text."]
    assert 'text from "body"' in capsys.readouterr().err
