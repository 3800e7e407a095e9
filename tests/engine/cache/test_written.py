"""The cache takes the digest that `write_pieces` made, but only while the file is as it was written."""

import hashlib

import pytest

from engine import write_pieces
from engine.api.written import DIGESTS, stamp_of

PLUGIN = """
from engine import Context, Options, step, write_pieces
from .toys import Text

class Afterwards(Options):
    patch: str = ""

@step
def piece(options: Afterwards, context: Context) -> Text:
    write_pieces(context.out / "part", [b"hel", memoryview(b"lo")])
    if options.patch:
        with (context.out / "part").open("r+") as file:
            file.write(options.patch)
    (context.out / "part").rename(context.out / "text.txt")
    return Text(context.out)
"""


def test_the_digest_is_that_of_the_pieces_and_outlives_a_rename(tmp_path):
    pieces = [b"", b"a" * 100_000, memoryview(b"bc")]
    digest = write_pieces(tmp_path / "part", pieces)
    file = (tmp_path / "part").rename(tmp_path / "whole")
    assert file.read_bytes() == b"".join(pieces)
    assert digest == DIGESTS[stamp_of(file)] == hashlib.sha256(b"".join(pieces)).hexdigest()


@pytest.mark.parametrize(("patch", "expected"), [("", "hello"), ("j", "jello")])
def test_a_change_of_the_same_size_right_after_is_seen(project, patch, expected):
    project.write("pieces.py", PLUGIN)
    recipe = project.toy_recipe(f"steps: [{{uses: piece, with: {{patch: '{patch}'}}}}]")
    recipe.write_text(recipe.read_text().replace("[toys.py]", "[toys.py, pieces.py]"))
    assert "damaged" not in project.run().stderr
    assert project.released() == expected
    assert hashlib.sha256(expected.encode()).hexdigest() in project.released(file="SHA256SUMS")
