"""`engine infer` on files, and a release's own Python file, through the command."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.checkpoints import HF, expected
from tests.e2e.support import code_blocks, run_snippet
from tests.long_texts import long_text
from tests.project import Project

SOURCE = HF["sentence-dense"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("infer"))
    project.write("long.txt", long_text(30))
    recipe = f"""
        steps:
          - {{uses: load, with: {{source: "{SOURCE}"}}}}
          - uses: export
          - {{id: cut, uses: attach_tokenizer, with: {{expose_truncated: true}}}}
          - {{id: windowed, uses: attach_tokenizer, from: export, with: {{stride: 4, max_length: 16}}}}
          - {{uses: validate, with: {{data: long.txt}}}}
        release: {{model: cut, windows: validate}}
    """
    project.write("toy.yaml", recipe)
    project.run()
    return project


def test_a_file_of_many_groups_is_written_in_its_order(built):
    stored = expected(SOURCE)
    texts, wanted = stored["text"].tolist() * 200, np.tile(stored["embedding"], (200, 1))
    built.write("texts.jsonl", "\n".join(json.dumps({"text": text}) for text in texts))
    for name in ("out/vectors.npy", "out/answers.jsonl"):
        assert (
            f"Wrote {len(texts):,} rows"
            in built.engine("infer", "dist/toy", "-f", "texts.jsonl", "-o", name).stderr
        )
    np.testing.assert_allclose(np.load(built / "out/vectors.npy"), wanted, atol=2e-5)
    lines = list(map(json.loads, (built / "out/answers.jsonl").read_bytes().splitlines()))
    assert [line["text"] for line in lines] == texts
    np.testing.assert_allclose([line["embedding"] for line in lines], wanted, atol=2e-5)


def test_a_long_text_is_said_to_be_cut_or_is_answered_for_each_window(built):
    assert built.engine("infer", "dist/toy", "a", long_text(30)).stdout.count("saw only part of it") == 1
    short, long = built.engine("infer", "dist/toy/windows.onnx", "a", long_text(30), "--json").json["results"]
    assert len(short["windows"]) == 1 < len(long["windows"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dist/toy/windows.onnx a -o a.npy", "this model has windows"),
        ("dist/toy a -o a.csv", "Name a .jsonl or a .npy"),
        ("dist/toy a --aggregation max", "--aggregation does not apply"),
    ],
)
def test_what_does_not_apply_is_refused(built, arguments, message):
    assert message in built.engine("infer", *arguments.split(), status=2).stderr


def test_the_card_shows_the_file_and_importing_it_spoils_no_release(built, capsys):
    release = built / "dist/toy"
    run_snippet(code_blocks(release / "README.md", "python")[0], release)
    assert "{'text': 'Where is it?', 'embedding': [" in capsys.readouterr().out
    subprocess.run([sys.executable, "-E", "-c", "import model"], cwd=release, check=True)
    assert (release / "__pycache__").is_dir()
    built.engine("verify", release)
