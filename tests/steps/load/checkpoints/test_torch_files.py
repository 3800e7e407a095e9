"""pytorch_model.bin is read without torch, and without running code."""

import pickle
import zipfile

import pytest

from engine import StepError
from steps.sources.checkpoints.torch_file import read_torch
from tests.around import AROUND, answered, assert_matches, attached, failed_gates, library, stored
from tests.checkpoints import exported

ZIP, LEGACY = (AROUND / name / "pytorch_model.bin" for name in ("torch-modules", "torch-legacy"))


@pytest.mark.parametrize(
    ("name", "output"),
    [("torch-shards", "logits"), ("torch-legacy", "logits"), ("torch-modules", "embedding")],
)
def test_it_answers_as_its_library(name, output, tmp_path):
    model = attached(tmp_path, exported(tmp_path, AROUND / name), max_length=40)
    assert_matches(answered(model, name)[output], stored(name)[output])


def test_the_library_is_given_the_shards(tmp_path):
    assert failed_gates(tmp_path, exported(tmp_path, AROUND / "torch-shards"), reference=library()) == []


def rewritten(path, change):
    with zipfile.ZipFile(ZIP) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return path


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickle_that_calls_anything_else_is_refused_by_name(is_zip, tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    path, content = tmp_path / "model.bin", pickle.dumps({"weight": Maker()})
    path.write_bytes(content)
    if is_zip:
        rewritten(path, lambda name, old: content if name.endswith("data.pkl") else old)
    with pytest.raises(StepError, match=r"io\.open"):
        read_torch(path)
    assert not (tmp_path / "made").exists()


def test_a_view_beyond_its_storage_is_refused(tmp_path):
    path = rewritten(tmp_path / "model.bin", lambda name, old: old[:-4] if name.endswith("data/0") else old)
    with pytest.raises(StepError, match="does not lie within its storage"):
        read_torch(path)


@pytest.mark.parametrize("source", [ZIP, LEGACY], ids=["zip", "legacy"])
@pytest.mark.parametrize("end", [900, -5])
def test_a_file_that_is_cut_short_is_named(source, end, tmp_path):
    (tmp_path / "model.bin").write_bytes(source.read_bytes()[:end])
    with pytest.raises(StepError, match="cut short"):
        read_torch(tmp_path / "model.bin")
