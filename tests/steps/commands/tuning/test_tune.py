"""`engine tune`, through the installed command. No test depends on which model is the faster."""

import numpy as np
import onnx
import pytest

from steps.commands.tuning.rows import own_side
from steps.files.collection import Collection
from steps.samples.halves import rows_of_half
from tests.around import AROUND, attached
from tests.beir import made_up, write_beir
from tests.checkpoints import HF, exported
from tests.project import ROOT, Project
from tests.steps.validate.toys import VOCABULARY, lookup, table_of

TOY = f"""
    name: "toy-${{model}}"
    vars: {{limit: 0}}
    matrix: {{model: [large, small]}}
    steps:
      - uses: load
        with: {{source: "${{model}}.onnx", tokenizer: "{VOCABULARY}"}}
      - uses: validate
        with: {{data: dev.tsv, min_score: "${{limit}}", threads: 1}}
"""


def rows(ran):
    return {row["name"]: row for row in ran.json["candidates"]}


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    """The model `small` knows only "good", which is all that the first half of the rows asks."""
    project = Project(tmp_path_factory.mktemp("toys"))
    texts = next(each for each in _samples() if {each[row][-4:] for row in rows_of_half(each, 1)} == {"good"})
    project.write("dev.tsv", "text\tlabel\n" + "".join(f"{text}\t{int('good' in text)}\n" for text in texts))
    right = table_of(2, good=[0, 1], bad=[1, 0])
    onnx.save(lookup("text-classification", np.pad(right, ((0, 500), (0, 0)))), project / "large.onnx")
    onnx.save(lookup("text-classification", table_of(2, good=[0, 1], bad=[0, 1])), project / "small.onnx")
    project.write("toy.yaml", TOY)
    return project


def _samples():
    """Sets of four texts, two of each class."""
    for start in range(100):
        yield [f"{'the ' * count}{word}" for word in ("good", "bad") for count in (start, start + 1)]


def test_the_score_comes_from_rows_that_did_not_choose(toys):
    found = toys.engine("tune", "toy.yaml", "--minimize", "size", "--batch-size", 3, "--json")
    assert (found.json["winner"], found.json["batch_sizes"]["latency"]) == ("model=small", 3)
    scores = [rows(found)["model=small"], found.json["second_half"], found.json["all_rows"]]
    assert [each["score"]["model"] for each in scores] == [1, 0, 0.5]


def test_a_winner_that_fails_on_all_rows_gives_way_and_the_written_recipe_builds(toys):
    ran = toys.engine("tune", "toy.yaml", "--minimize", "size", "--var", "limit=0.9", "-o", "out/best.yaml")
    assert "model=small fails: on all rows, accuracy is 0.5, and must be at least 0.9." in ran.stdout
    assert "the second half has had a part" in ran.stdout
    assert "The winner for size is model=large." in ran.stdout
    assert toys.run("out/best.yaml").statuses == {"load": "cached", "validate": "cached"}
    assert (toys / "dist/toy-large/model.onnx").is_file()


def test_if_none_passes_it_shows_the_nearest_and_writes_nothing(toys):
    toys.write(
        "tiny.yaml",
        "extends: toy.yaml\nname: 't-${model}'\nsteps: [{id: validate, with: {max_size_mb: 1e-4}}]",
    )
    ran = toys.engine("tune", "tiny.yaml", "-o", "none.yaml", status=3)
    assert "No candidate passes the gates. The nearest is model=small." in ran.stdout
    assert not (toys / "none.yaml").exists()


def test_the_budget_ends_a_step_that_is_running(project):
    project.write(
        "slow.py",
        """
        import time
        from engine import Context, Options, step
        from steps.artifacts import OnnxModel

        @step()
        def slow(options: Options, context: Context) -> OnnxModel:
            "Never ends."
            time.sleep(3600)
        """,
    )
    project.write("r.yaml", "plugins: [slow.py]\nsteps: [{uses: slow}, {uses: validate}]")
    ran = project.engine("tune", "r.yaml", "--budget", 4, status=1)
    assert "the budget of 4 s ended before a winner was checked" in ran.stderr


def test_a_cut_is_held_to_the_uncut_source(project):
    onnx.save(lookup("text-classification", table_of(2, good=[0, 1], bad=[1, 0])), project / "toy.onnx")
    lines = (f"{'the ' * count}good\t1\n" for count in range(8, 14))
    project.write("dev.tsv", "text\tlabel\n" + "".join(lines))
    project.write(
        "r.yaml",
        f"""
        steps:
          - {{uses: load, with: {{source: toy.onnx, tokenizer: "{VOCABULARY}"}}}}
          - {{uses: attach_tokenizer, with: {{max_length: 32}}}}
          - {{uses: validate, with: {{data: dev.tsv, max_drop: 0.01}}}}
        """,
    )
    found = rows(project.engine("tune", "r.yaml", "--portable", "--max-length", 6, "--json"))
    assert found["fp32"]["passed"]
    assert found["fp32 max_length=6"]["failed_gates"] == [
        "drop in accuracy from the uncut source is 1, and must be at most 0.01"
    ]
    assert not any("min_cosine" in name for name in found)


def test_a_budget_is_tried_only_when_the_plain_model_loses_too_much(project):
    project.write(
        "r.yaml",
        f"""
        steps:
          - {{uses: load, with: {{source: "{HF["bert-model"]}"}}}}
          - uses: export
          - {{uses: quantize, with: {{min_cosine: 0.999}}}}
          - {{uses: validate, with: {{max_error: 0.0001}}}}
        """,
    )
    ran = project.engine("tune", "r.yaml", "--portable", "--json", "-o", "best.yaml")
    assert list(rows(ran)) == ["fp32", "int8 min_cosine=0.999", "int8 min_cosine=0.9999"]
    assert not rows(ran)["int8 min_cosine=0.999"]["passed"]
    assert rows(ran)[ran.json["winner"]]["passed"]


def test_a_search_model_is_chosen_by_its_ranking_and_timed_on_its_own_side(project):
    documents, queries, qrels = made_up()
    folder = write_beir(project / "beir", documents, queries, qrels)
    project.write(
        "r.yaml",
        f"""
        steps:
          - {{uses: load, with: {{source: "{AROUND / "prompts"}"}}}}
          - uses: export
          - {{uses: attach_tokenizer, with: {{prompt_name: query}}}}
          - {{uses: validate, with: {{data: beir, max_drop: 0.001}}}}
        """,
    )
    ran = project.engine("tune", "r.yaml", "--portable", "--json", "-o", "best.yaml")
    assert ran.json["all_rows"]["score"]["measure"] == "ndcg@10"
    assert ran.json["all_rows"]["score"]["inputs"] == len(queries)
    core = exported(project / "core", AROUND / "prompts")
    for name, texts in (("query", queries), ("document", documents)):
        model = attached(project / "core", core, prompt_name=name)
        assert own_side(model, Collection(path=folder)).texts == list(texts.values())


@pytest.mark.models
def test_a_real_model_is_tried_in_each_form_and_the_winner_is_released(project):
    ran = project.engine("tune", ROOT / "recipes/minilm.yaml", "--json", "-o", "best.yaml")
    assert {name: row["passed"] for name, row in rows(ran).items()} == dict.fromkeys(
        ["fp32", "int8", "int8 compiled"], True
    )
    assert set(project.run("best.yaml").statuses.values()) == {"cached"}
