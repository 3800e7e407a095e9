"""What a recipe overrides of its checkpoint is shown, with how far it moves the answers."""

import re

import numpy as np
import pytest
import yaml

from engine.testing import run_step
from steps.artifacts import ModelInfo, TensorSpec
from steps.export import export
from steps.measure.movement import how_far
from steps.validate import validate
from tests.checkpoints import FIXTURES, HF, copied, loaded

MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"


def shown(work, checkpoint, **options):
    outcome = run_step(export, work, checkpoint, **options)
    return outcome.artifact, " ".join(note for note in outcome.findings.notes if "overrides" in note)


def test_half_the_heads_of_minilm(tmp_path):
    _, note = shown(tmp_path, loaded(tmp_path, MINILM, {"num_attention_heads": 6}))
    assert "num_attention_heads: 6 in place of 12" in note
    assert 0.5 < float(re.search(r"a mean cosine of ([\d.]+\d)", note)[1]) < 0.9


@pytest.mark.parametrize(
    ("source", "patch", "options", "said"),
    [
        (
            HF["bert-sequence"],
            {"hidden_act": "relu"},
            {},
            r'"relu" in place of "gelu".*logits moves.*label agreement',
        ),
        (HF["bert-sequence"], {"id2label": ["c", "b", "a"]}, {}, "id2label.*no output moves"),
        (
            FIXTURES / "ernie2_fluid",
            {"use_task_id": True},
            {},
            "true in place of false.*last_hidden_state moves",
        ),
        (
            HF["sentence-dense"],
            None,
            {"pooling": "max"},
            r'pooling: \["max"\] in place of \["mean"\].*embedding moves',
        ),
        (HF["sentence-poolings"], None, {"pooling": "cls"}, "embedding has another shape"),
        (HF["sentence-dense"], None, {"normalize": False}, "normalize: false in place of true.*moves"),
    ],
)
def test_each_kind(source, patch, options, said, tmp_path):
    model, note = shown(tmp_path, loaded(tmp_path, source, patch), **options)
    assert re.search(said, note), note
    assert model.info.overrides


@pytest.mark.parametrize("patch", [None, {}, {"num_attention_heads": 4}])
def test_what_is_only_filled_in_or_repeated_is_no_override(patch, tmp_path):
    source = copied(HF["bert-model"], tmp_path, hidden_act=None, intermediate_size=None)
    model, note = shown(tmp_path, loaded(tmp_path, source, patch), task="sentence-embedding", pooling="cls")
    assert (note, model.info.overrides) == ("", [])


def test_a_repair_has_nothing_to_be_compared_with(tmp_path):
    source = copied(HF["bert-model"], tmp_path, num_attention_heads=5)
    assert (
        "4 in place of 5. The checkpoint cannot be built"
        in shown(tmp_path, loaded(tmp_path, source, {"num_attention_heads": 4}))[1]
    )


def test_loads_config_is_an_override_too_and_validate_says_that_it_shares_it(tmp_path):
    other = copied(HF["bert-model"], tmp_path, num_attention_heads=2) / "config.json"
    model, note = shown(tmp_path, loaded(tmp_path, HF["bert-model"], config=other))
    assert re.search("2 in place of 4.*last_hidden_state moves", note)
    assert any(
        "overrides too: num_attention_heads" in note
        for note in run_step(validate, tmp_path, model).findings.notes
    )


def test_the_card_and_the_manifest(project):
    source = copied(HF["sentence-dense"], project.folder)
    (source / "README.md").write_text('---\nlicense: "mit: #1"\n---\n')
    steps = [
        {"uses": "load", "with": {"source": "copy"}},
        {"uses": "export", "with": {"pooling": "max"}},
        {"uses": "attach_tokenizer"},
    ]
    project.write("card.yaml", yaml.safe_dump({"steps": steps}))
    project.run("card.yaml")
    _, front, card = (project / "dist/card/README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front) == {
        "library_name": "onnx",
        "license": "mit: #1",
        "pipeline_tag": "sentence-similarity",
    }
    for said in (
        "pooled by max, and has unit length",
        "The recipe overrides the source",
        "licence is mit",
        "dtype=object",
    ):
        assert said in card
    entry = yaml.safe_load((project / "dist/card/manifest.json").read_text())["models"]["model"]
    assert (entry["pooling"], entry["normalize"], entry["activation"]) == (["max"], True, None)


def test_answers_that_overflowed_before_the_override_are_not_said_to_stay():
    embedding = TensorSpec(name="embedding", dtype="float32", shape=["batch", 4], role="embedding")
    info = ModelInfo(step="export", inputs=[], outputs=[embedding])
    said = how_far([{"embedding": np.full(4, np.nan)}], [{"embedding": np.ones(4)}], info)
    assert said == "embedding holds NaN before or after"
