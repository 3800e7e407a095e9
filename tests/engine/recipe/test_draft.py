"""A recipe that is written out elsewhere must load as the same build."""

import pytest

from engine.recipe.draft import Draft
from engine.recipe.load import load_builds

BASE = """
    # yaml-language-server: $schema=schema.json
    vars:
      model: weights  # Trained in May.
      language: en
      folder: .
    steps:
      # Where it starts.
      - uses: load
        with: {source: "${model}", file: 1.10, layer: "layer.py:build"}
      - {uses: export, timeout: 60}
      - uses: quantize
        skip: true
        with: {calibration: "${folder}/${language}.txt"}
      - uses: attach_tokenizer
        with: {prompt: "${model} # $${no}: \\u2028é\\n", special_tokens: {cls_token: "007"}}
"""
HEIR = """
    extends: base/_base.yaml
    name: "search-${length}"
    matrix: {length: [8, 16]}
    vars: {check: {data: dev.tsv, max_drop: 3e-3}, later: }
    steps:
      - {id: attach_tokenizer, with: {max_length: "${length}"}}
      - {uses: validate, with: "${check}"}
      - {id: raw, uses: validate, from: export, with: {data: "${later}"}}
    release: {model: validate, raw: export}
    # The end.
"""


@pytest.fixture
def draft(project, monkeypatch):
    for name in ("base/weights/config.json", "base/layer.py", "base/en.txt", "dev.tsv", "here/typed.txt"):
        project.write(name, "")
    project.write("base/_base.yaml", BASE)
    monkeypatch.chdir(project / "here")
    return Draft.read(project.write("heir.yaml", HEIR), {"later": "typed.txt"})[1]


def meaning(build):
    def resolved(value):
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        return value.resolve() if hasattr(value, "resolve") else value

    tasks = {id: (resolved(t.options.model_dump()), t.inputs, t.timeout) for id, t in build.tasks.items()}
    return build.name, build.release, tasks


def written(draft, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(draft.text(path.parent, "Chosen."), encoding="utf-8")
    return path


@pytest.mark.parametrize("place", ["new.yaml", "base/new.yaml", "a $b/${c}/new.yaml", "link/new.yaml"])
def test_it_means_the_same_wherever_it_is_written(draft, project, place):
    (project / "deep/down").mkdir(parents=True)
    (project / "link").symlink_to("deep/down")
    for each in (draft, draft.adding("quantize", "export")[0]):
        assert [meaning(build) for build in load_builds(written(each, project / place))] == [
            meaning(each.build)
        ]
    assert draft.choice == {"length": "16"}
    assert draft.build.tasks["load"].options.file == "1.10"


def test_its_comments_and_variables_are_kept(draft, project):
    path = written(draft, project / "out/new.yaml")
    text = path.read_text(encoding="utf-8")
    assert text.startswith("# yaml-language-server: $schema=../base/schema.json\n# Chosen.\n")
    assert "  # Trained in May.\n  model: ../base/weights\n" in text
    assert "  # Where it starts.\n  - uses: load\n" in text
    assert text.endswith("# The end.\n")
    assert load_builds(path, {"length": "4"})[0].tasks["attach_tokenizer"].options.max_length == 4


def test_a_new_step_feeds_all_that_its_input_fed(draft):
    changed, added = draft.adding("fuse_transformer", "export")
    tasks = changed.build.tasks
    assert [*tasks["raw"].inputs.values(), *tasks["attach_tokenizer"].inputs.values()] == [added, added]
    assert changed.build.release["raw"] == added
    assert changed.adding("fuse_transformer", "attach_tokenizer")[1] == "fuse_transformer-2"


def test_a_skipped_step_comes_back_with_its_options(draft):
    changed, added = draft.adding("quantize", "export")
    assert changed.build.tasks[added].options.calibration.path.name == "en.txt"
    assert added not in changed.skipping(added).build.tasks


def test_options_that_a_variable_gives_can_be_changed(draft, project):
    changed = draft.with_options("validate", max_drop=None, min_score=1e-05)
    [build] = load_builds(written(changed, project / "out/new.yaml"))
    options = build.tasks["validate"].options
    assert (options.max_drop, options.min_score, options.data.path.resolve()) == (
        None,
        1e-5,
        project / "dev.tsv",
    )
