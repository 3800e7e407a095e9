import subprocess
import sys

import pytest
from huggingface_hub.constants import HUGGINGFACE_CO_URL_HOME as HUB_HOME
from pydantic import ValidationError

from engine import StepError
from steps.artifacts import Checkpoint, OnnxModel, Program
from steps.load import load
from steps.load.options import LoadOptions
from tests.steps.load.support import (
    ERNIE,
    FIXTURES,
    LFS_POINTER,
    contents,
    digest_of,
    loaded,
    save_tiny_model,
    write,
)

PDMODEL, PIR = FIXTURES / "paddlenlp_ernie3_cls_pdmodel", FIXTURES / "ernie3_cls_pir"
SEPARATE, COMBINED = FIXTURES / "ernie2_fluid_infer", FIXTURES / "ernie2_fluid_infer_combined"


@pytest.mark.parametrize(
    ("folder", "file"),
    [
        (PDMODEL, "model.pdmodel"),
        (PDMODEL, "model.pdiparams"),
        (PIR, "model.json"),
        (SEPARATE, "__model__"),
        (FIXTURES / "ernie_dygraph", "saved_weights.pdparams"),
    ],
)
def test_naming_the_file_or_its_folder_comes_to_the_same(tmp_path, folder, file):
    ways = [loaded(tmp_path, folder), loaded(tmp_path, folder / file), loaded(tmp_path, folder, file=file)]
    assert len({digest_of(outcome) for outcome in ways}) == 1
    # The key of a single file covers all that is read with it.
    others = LoadOptions(source=folder / file).other_files()
    alone = write(tmp_path / "alone", {name: (folder / name).read_bytes() for name in (file, *others)})
    assert digest_of(loaded(tmp_path, alone / file)) == digest_of(ways[0])


def test_a_checkpoint_wins_over_exports_below_it_unless_told(tmp_path):
    folder = write(tmp_path / "in", contents(ERNIE) | contents(PDMODEL, "static/"))
    save_tiny_model(write(folder / "onnx", {"vocab.txt": b"[UNK]\n", "config.json": b"{}"}) / "model.onnx")
    kinds = {None: Checkpoint, "pdmodel": Program, "onnx": OnnxModel}
    for format, kind in kinds.items():
        assert type(loaded(tmp_path, folder, format=format).artifact) is kind
        assert load.gives(LoadOptions(source=folder, format=format)) == (kind,)


def test_file_may_name_a_folder(tmp_path):
    folder = write(tmp_path / "in", contents(PIR) | contents(SEPARATE, "exported/"))
    assert digest_of(loaded(tmp_path, folder, file="exported")) == digest_of(loaded(tmp_path, SEPARATE))


def test_a_model_that_is_found_in_a_subfolder_is_named(tmp_path):
    notes = loaded(tmp_path, write(tmp_path / "in", contents(PIR, "old/run/"))).findings.notes
    assert "the model is taken from old/run/model.json" in notes[0]


def test_format_reads_a_file_whatever_its_name(tmp_path):
    files = contents(COMBINED)
    folder = write(tmp_path / "in", {"model": files["__model__"], "params": files["__params__"]})
    assert loaded(tmp_path, folder / "model", format="fluid-program").findings.details["tensors"] == 39


def test_check_knows_the_kind_only_where_that_is_cheap():
    assert load.gives(LoadOptions(source=PIR)) == (Program,)
    assert load.gives(LoadOptions(source="hf:a/b", file="onnx/model.onnx")) == (OnnxModel,)
    assert load.gives(LoadOptions(source="hf:a/b")) == (Checkpoint, Program, OnnxModel)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (
            {"notes.txt": b"x"},
            {},
            r"(?s)in a known format.*fluid: params/.*onnx: NAME.onnx.*Found: notes.txt",
        ),
        ({"a.onnx": b"x"}, {"format": "pir"}, "in the pir format\nLooked for:\n  pir: [^\n]*\nFound"),
        ({"a.onnx": b"x", "b.onnx": b"x", "c/d.onnx": b"x"}, {}, "several models: a.onnx, b.onnx\n.*`file`"),
        ({"a.onnx": b"x"}, {"file": "b.onnx"}, 'no file "b.onnx"\nDid you mean "a.onnx"'),
        ({"pytorch_model.bin": b"PK\x03\x04"}, {}, "cut short"),
        ({"a.onnx": b"x"}, {"layer": f"{__file__}:f"}, "no weights for the layer"),
        (contents(PIR), {"roles": {"x": "input_ids"}}, "give `roles` to export"),
        (contents(PIR), {"tokenizer": FIXTURES}, "holds no tokenizer"),
    ],
)
def test_what_cannot_be_chosen_is_explained(tmp_path, files, options, message):
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, write(tmp_path / "in", files), **options)


def half(content):
    return content[: len(content) // 2]


def instead(path):
    return lambda _: path.read_bytes()


@pytest.mark.parametrize(
    ("folder", "name", "damage", "message"),
    [
        (PIR, "model.pdiparams", half, "model.pdiparams .* cut short"),
        (PIR, "model.pdiparams", lambda _: b"", "model.pdiparams is empty"),
        (PIR, "model.pdiparams", lambda _: LFS_POINTER, "model.pdiparams is a Git LFS pointer"),
        (
            PIR,
            "model.pdiparams",
            instead(COMBINED / "__params__"),
            "holds 39 tensors, but model.json needs 42",
        ),
        (PIR, "model.pdiparams", instead(PDMODEL / "model.pdiparams"), r"gives \S+ the shape .* needs"),
        (PIR, "model.pdiparams", None, "(?s)NAME.json with NAME.pdiparams.*Found: .*model.json"),
        (PIR, "model.json", half, "model.json:1:.* is not valid JSON"),
        (PIR, "model.json", lambda _: b"{}", "model.json is not a Paddle program"),
        (
            PIR,
            "model.json",
            lambda text: text.replace(b'"1.tanh"', b'"1.save_combine"'),
            "use files or run code",
        ),
        (PDMODEL, "model.pdmodel", half, "model.pdmodel is truncated"),
        (PDMODEL, "model.pdiparams", None, "model.pdiparams is not beside it"),
        (SEPARATE, "pooled_fc.w_0", None, "not beside it: pooled_fc.w_0"),
        (SEPARATE, "pooled_fc.w_0", half, "pooled_fc.w_0 .* cut short"),
        (SEPARATE, "pooled_fc.w_0", instead(SEPARATE / "pooled_fc.b_0"), r"\[32\], but .* \[32, 32\]"),
    ],
)
def test_a_damaged_program_is_named(tmp_path, folder, name, damage, message):
    files = contents(folder)
    content = files.pop(name)
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, write(tmp_path / "in", files | ({name: damage(content)} if damage else {})))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "http://localhost/a.zip"}, "an https:// address"),
        ({"source": "https://localhost:port/a.zip"}, "an https:// address"),
        ({"source": "hf:owner/name/onnx/model.onnx"}, "`revision` and `file` take the rest"),
        ({"source": f"{HUB_HOME}owner/name?library=onnx"}, "Name the model as hf:owner/name "),
        ({"source": f"{HUB_HOME}owner/name/tree/v1"}, "hf:owner/name, and its branch or file with"),
        ({"source": ERNIE, "revision": "main"}, "only to an hf:owner/name source"),
        ({"source": ERNIE, "sha256": "0" * 64}, "one file's digest"),
        ({"source": ERNIE / "vocab.txt", "sha256": "abc"}, "64 hexadecimal digits"),
        ({"source": ERNIE, "layer": __file__}, "model.py:build"),
        ({"source": ERNIE, "layer": f"{__file__}:f", "format": "onnx"}, "does not apply to a `layer`"),
        ({"source": ERNIE, "tokenizer": "https://localhost/vocab.txt"}, "a path or hf:owner/name"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(ValidationError, match=message):
        LoadOptions.model_validate(options)


def test_what_runs_before_every_build_imports_nothing_slow():
    code = (
        "import sys, steps.load, steps.export, steps.sources.fetch.web, steps.sources.fetch.hub_commit;"
        "print(*{'numpy', 'onnx', 'paddle', 'httpx2', 'huggingface_hub.utils'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []


def test_a_broken_link_is_named(tmp_path):
    """A snapshot of the hub's cache is all links, which break when it is copied alone."""
    folder = write(tmp_path / "in", contents(ERNIE))
    (folder / "vocab.txt").unlink()
    (folder / "vocab.txt").symlink_to("../blobs/0123")
    with pytest.raises(StepError, match=r"in/vocab.txt is a link to a file that is missing"):
        loaded(tmp_path, folder)


def test_file_may_name_the_folder_of_any_kind_of_model(tmp_path):
    originals = {"checkpoint-500": FIXTURES / "hf/bert-sequence", "fluid": ERNIE, "static": PIR}
    for name, original in originals.items():
        write(tmp_path / "in" / name, contents(original))
    originals["onnx"] = save_tiny_model(tmp_path / "in/onnx/tiny.onnx").parent
    for name, original in originals.items():
        assert digest_of(loaded(tmp_path, tmp_path / "in", file=name)) == digest_of(
            loaded(tmp_path, original)
        )


def test_an_adapter_is_not_left_out_unasked(tmp_path):
    folder = write(tmp_path / "in", contents(FIXTURES / "hf/bert-sequence") | {"adapter_config.json": b"{}"})
    with pytest.raises(StepError, match="has peft_type: null"):
        loaded(tmp_path, folder)
    assert isinstance(loaded(tmp_path, folder, file="model.safetensors").artifact, Checkpoint)


def test_a_graph_is_offered_where_the_checkpoint_cannot_be_read(tmp_path):
    folder = write(tmp_path / "in", {"a.safetensors": b"x", "b.safetensors": b"x", "onnx/model.onnx": b"x"})
    with pytest.raises(StepError, match=r"(?s)several sets.*`file: onnx/model.onnx`"):
        loaded(tmp_path, folder)
