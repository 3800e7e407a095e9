"""Replays a sample of `make test-sources` without its libraries. It has each kind of difference found."""

import shutil
import tarfile

import pytest

from tests.sources.judge import judge
from tests.sources.material import edit
from tests.sources.run import FROZEN, LIBRARIES

with tarfile.open(FROZEN) as archive:
    CASES = [name for name in archive.getnames() if "/" not in name]
# transformers 4 and 5 find their added token differently. Only the first one's texts hold it.
WITH_CAPITALS = ("sentence-transformers-5-689044925", "sentence-transformers-5-7")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    shutil.unpack_archive(FROZEN, folder, filter="data")
    return folder


@pytest.mark.parametrize("name", [name for name in CASES if name not in WITH_CAPITALS])
def test_the_release_matches_the_library(name, cases, tmp_path):
    assert judge(cases / name, tmp_path) == ("matched", "")


def test_an_added_token_with_capitals_is_refused_where_texts_are_lower_cased_late(cases, tmp_path):
    kind, detail = judge(cases / WITH_CAPITALS[0], tmp_path)
    assert kind == "refused"
    assert "'NewWord' has capitals" in detail


def test_with_that_token_in_lower_case_the_release_matches(cases, tmp_path):
    case = shutil.copytree(cases / WITH_CAPITALS[1], tmp_path / "case")
    for file in case.glob("model/*.json"):
        file.write_bytes(file.read_bytes().replace(b"NewWord", b"newword"))
    assert judge(case, tmp_path) == ("matched", "")


def test_every_library_has_cases():
    assert {name.rpartition("-")[0] for name in CASES} == set(LIBRARIES)


@pytest.mark.parametrize(
    ("change", "kind"), [({"hidden_act": "relu"}, "silently different"), ({"is_decoder": True}, "refused")]
)
def test_the_judge_tells_a_difference_from_a_refusal(change, kind, cases, tmp_path):
    case = shutil.copytree(cases / "transformers-4-40", tmp_path / "case")
    edit(case / "model/config.json", lambda config: config | change)
    assert judge(case, tmp_path).kind == kind
