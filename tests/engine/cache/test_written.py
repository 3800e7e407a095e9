"""The cache takes the digest that `write_pieces` made, but only from a step that says it writes once."""

import hashlib

import pytest

from engine import write_pieces
from engine.api.written import DIGESTS, stamp_of

PLUGIN = """
import os
from engine import Context, Options, step, write_pieces
from .toys import Text

class Afterwards(Options):
    patch: str = ""

@step(writes_once=ONCE)
def piece(options: Afterwards, context: Context) -> Text:
    write_pieces(context.out / "part", [b"hel", memoryview(b"lo")])
    if options.patch:
        before = (context.out / "part").stat()
        with (context.out / "part").open("r+") as file:
            file.write(options.patch)
        os.utime(context.out / "part", ns=(before.st_atime_ns, before.st_mtime_ns))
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
def test_the_cache_has_the_right_digest_even_after_a_change_that_leaves_no_trace(project, patch, expected):
    project.write("pieces.py", PLUGIN.replace("ONCE", str(not patch)))
    recipe = project.toy_recipe(f"steps: [{{uses: piece, with: {{patch: '{patch}'}}}}]")
    recipe.write_text(recipe.read_text().replace("[toys.py]", "[toys.py, pieces.py]"))
    assert "damaged" not in project.run().stderr
    assert project.released() == expected
    assert hashlib.sha256(expected.encode()).hexdigest() in project.released(file="SHA256SUMS")
