import pytest

from engine import StepError
from steps.files.text_files import read_json, read_text

TEXT = "café 你好\nline\u2028separator\u0085\n \n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode_file_gives_the_same_text(saved, encoding, ending):
    assert read_text(saved(TEXT.replace("\n", ending).encode(encoding))) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_no_mark_may_start_in_chinese(saved, encoding):
    assert read_text(saved("你好\nhello\n".encode(encoding))) == "你好\nhello\n"


def test_a_code_page_is_never_guessed(saved):
    path = saved("one\ncafé\n".encode("cp1252"))
    with pytest.raises(StepError, match=r"file:2 is not UTF-8 text \(byte 0xe9\)"):
        read_text(path)
    assert read_text(path, "cp1252") == "one\ncafé\n"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StepError, match=r"cannot read .*absent"):
        read_text(tmp_path / "absent")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b'{\n"a": 1,\n}', "file:3:1"),
        (b"```json\n{}\n```", "Remove the ``` lines"),
        (b"[1]", "does not hold a JSON object"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{\n<<<<<<< HEAD\n"a": 1}', "merge-conflict"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_json_names_its_cause(saved, content, cause):
    with pytest.raises(StepError, match=cause):
        read_json(saved(content))
