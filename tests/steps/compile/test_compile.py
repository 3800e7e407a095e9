"""compile among the other steps, and its release in the commands."""

import hashlib
import json
import re
import shutil

import numpy as np
import onnx_ir as ir
import pytest

from engine import StepError
from engine.testing import run_step
from steps.artifacts import EncoderInfo
from steps.attach_tokenizer import attach_tokenizer
from steps.compile import compile
from steps.fuse_transformer import fuse_transformer
from steps.kernels import build
from steps.onnx.session import open_session, run_session
from steps.quantize import quantize
from steps.target_runtime import target_runtime
from steps.targets import TARGETS, library_name, this_machine
from steps.tasks.parts.metrics import cosine
from steps.validate import validate
from tests.checkpoints import HF, expected, exported
from tests.e2e.support import run_card
from tests.packages import packaged
from tests.project import Project, contents
from tests.steps.fuse_transformer import edits
from tests.steps.fuse_transformer.support import MASKS, artifact, feeds, flags
from tests.steps.lift.test_recall import changed

LIBRARY = library_name(this_machine())


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """One folder, so that the libraries are built once."""
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def through(work):
    def through(model, *steps):
        for step in steps:
            step, options = step if isinstance(step, tuple) else (step, {})
            model = run_step(step, work, model, **options).artifact
        return model

    return through


@pytest.fixture(scope="module")
def classifier(work):
    return exported(work, HF["bert-sequence"])


def answers(model, inputs):
    session = open_session(model.path, extensions=bool(model.info.text), library=model.library)
    return run_session(session, {each.name: inputs[each.name] for each in session.get_inputs()})


@pytest.mark.parametrize("fusing", [[], [fuse_transformer], [(fuse_transformer, {"layout": "standard"})]])
def test_from_any_layout_it_answers_as_transformers(classifier, through, fusing):
    model, arrays = through(classifier, *fusing, quantize, compile), expected(HF["bert-sequence"])
    assert cosine(answers(model, arrays)["logits"].ravel(), arrays["logits"].ravel()) > 0.999
    assert (model.info.layout, model.info.kernels) == ("native", ["linux-x86_64"])


def test_before_or_after_the_tokenizer_and_validate_runs_every_stage(classifier, through, work):
    int8 = through(classifier, quantize)
    first, last = through(int8, compile, attach_tokenizer), through(int8, attach_tokenizer, compile)
    texts = {"text": np.array(["a short one", "", "and a rather longer one, with a comma"], object)}
    assert np.array_equal(answers(first, texts)["logits"], answers(last, texts)["logits"])
    findings = run_step(validate, work, first).findings
    assert not findings.failed_gates
    assert [stage["step"] for stage in findings.details["stages"] if stage["within_limits"]] == [
        *("export", "quantize", "compile", "attach_tokenizer")
    ]


def test_what_quantize_left_in_float32_stays_so(classifier, through, work):
    result = run_step(compile, work, through(classifier, (quantize, {"exclude": ["0.key", "1.down"]})))
    assert result.findings.details["in_float32"] == ["0.key", "1.down"]


@pytest.mark.parametrize(
    "graph",
    [
        lambda: "bert-features-eager-17",
        lambda: edits.edited(edits.sliding_window),  # Its mask is then a bias that the operator is given.
        lambda: edits.edited(edits.drop_mask),
        lambda: edits.edited(edits.scaled_embeddings),
    ],
)
def test_a_graph_from_another_exporter(graph, through, work):
    source = artifact(graph(), work, encoder=EncoderInfo(max_length=24, vocab_size=50))
    model = through(source, fuse_transformer, quantize, compile)
    for real in (flags(MASKS[name]) for name in ("right padding", "holes", "one token")):
        wanted, found = (next(iter(answers(each, feeds(source, real)).values())) for each in (source, model))
        assert cosine(found[real].ravel(), wanted[real].ravel()) > 0.999


@pytest.mark.parametrize("target", TARGETS)
def test_only_tritons_package_takes_the_library(through, work, target):
    embedder = exported(work, HF["bert-model"], task="sentence-embedding")
    model, library = through(embedder, quantize, (compile, {"targets": [target]})), library_name(target)
    folder = packaged(work, model, "triton").artifact.files / "model"
    assert (folder / "1" / library).read_bytes() == (model.folder / library).read_bytes()
    assert f'op_library_filename: "model/1/{library}"' in (folder / "config.pbtxt").read_text()
    for layout in ("huggingface", "opensearch"):
        with pytest.raises(StepError, match=r"(?s)compiled model.*from: quantize"):
            packaged(work, model, layout)


def test_target_runtime_knows_the_oldest_that_loads_the_library(classifier, through):
    model, arrays = through(classifier, quantize, compile), expected(HF["bert-sequence"])
    fitted = through(model, (target_runtime, {"onnxruntime": "1.17"}))
    assert np.array_equal(answers(fitted, arrays)["logits"], answers(model, arrays)["logits"])
    with pytest.raises(StepError, match="the interface that compile's library uses"):
        through(model, (target_runtime, {"onnxruntime": "1.16"}))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "the model is fp32, and only int8"),
        ([(quantize, {"precision": "int4"})], "the model is int4"),
        ([(quantize, {"method": "dynamic"})], "layers are not known"),
        ([quantize, compile], "compiled already"),
    ],
)
def test_what_it_cannot_take_is_refused(classifier, through, steps, message):
    with pytest.raises(StepError, match=message):
        through(classifier, *steps, compile)


def test_a_plugins_change_after_quantize_is_never_dropped(classifier, through, work):
    def double_a_bias(core):
        value = core.graph.initializers["layer.0/ffn_out/bias"]
        value.const_value = ir.tensor(2 * value.const_value.numpy())

    with pytest.raises(StepError, match="layers are not known"):
        through(changed(through(classifier, quantize), work, double_a_bias), compile)


def test_without_the_compiler_it_says_what_to_install(classifier, through, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "find_spec", lambda name: None)
    with pytest.raises(StepError, match="not installed") as raised:
        run_step(compile, tmp_path, through(classifier, quantize))
    assert "[native]" in raised.value.hint


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(folder := tmp_path_factory.mktemp("built"), XDG_STATE_HOME=str(folder / "state"))
    shutil.copytree(HF["bert-sequence"], project / "source")
    project.write(
        "both.yaml",
        """
        steps:
          - {uses: load, with: {source: source}}
          - uses: export
          - uses: quantize
          - uses: compile
            with: {targets: [linux-x86_64, linux-aarch64]}
          - uses: attach_tokenizer
          - {id: plain, uses: attach_tokenizer, from: quantize}
        release: {model: attach_tokenizer, portable: plain}
        """,
    )
    project.run("both.yaml")
    return project


@pytest.fixture
def release(built, tmp_path):
    return shutil.copytree(built / "dist/both", tmp_path / "release")


def digest(content):
    return hashlib.sha256(content).hexdigest().encode()


def numbers(document):
    return [float(each) for each in re.findall(r"-?\d+\.\d+(?:e-\d+)?", json.dumps(document))]


def test_the_release_has_both_models_and_says_that_a_library_is_code(built, release):
    models = json.loads((release / "manifest.json").read_text())["models"]
    kernels = models["model"]["runtime"]["kernels"]
    assert kernels["libraries"] == {name: f"kernels/{name}.so" for name in ("linux-aarch64", "linux-x86_64")}
    assert "native code" in kernels["notice"]
    assert "kernels" not in models["portable"]["runtime"]
    results = [built.engine("infer", release / f"{stem}.onnx", "a text", "--json").json for stem in models]
    compiled, portable = (numbers(each["results"]) for each in results)
    assert compiled
    assert compiled == pytest.approx(portable, abs=0.05)


def test_another_build_in_another_folder_gives_the_same_libraries(release, classifier, through):
    assert contents(through(classifier, quantize, compile).folder / "kernels") == contents(
        release / "kernels"
    )


def test_the_cards_snippet_runs(release):
    card = (release / "README.md").read_text()
    (release / "README.md").write_text(card.partition("## `portable.onnx`")[0])
    assert np.isfinite(run_card(release)[0]).all()


def test_a_library_is_checked_and_a_foreign_one_runs_only_when_told_to(built, release):
    before, after = ((release / LIBRARY).read_bytes() + extra for extra in (b"", b"more"))
    (release / LIBRARY).unlink()
    (release / LIBRARY).write_bytes(after)
    refused = built.engine("infer", release, "a text", "--trust-library", status=3)
    assert "does not match its digest" in refused.stderr

    manifest = (release / "manifest.json").read_bytes()
    forged = manifest.replace(digest(before), digest(after))
    sums = (release / "SHA256SUMS").read_bytes().replace(digest(before), digest(after))
    for name, content in {
        "manifest.json": forged,
        "SHA256SUMS": sums.replace(digest(manifest), digest(forged)),
    }.items():
        (release / name).unlink()
        (release / name).write_bytes(content)
    assert "--trust-library" in built.engine("diff", "dist/both", release, status=2).stderr
    built.engine("diff", "dist/both", release, "--trust-library")
    built.engine("infer", release, "a text", "--trust-library")
