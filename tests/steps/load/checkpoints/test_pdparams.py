import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

from engine import StepError
from steps.sources.checkpoints.pdparams import read_pdparams
from tests.checkpoints import FIXTURES
from tests.fuzzing import mutations
from tests.paddle_files import load_state

ARRAYS = numpy_st.arrays(
    st.sampled_from(["<f2", "<f4", ">f4", "<f8", "<i8", "i1", "?"]),
    numpy_st.array_shapes(min_dims=0, max_side=3),
)


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "weights.pdparams"

    def run(data):
        path.write_bytes(data)
        return read_pdparams(path)

    return run


@pytest.mark.parametrize("file", ["ernie_dygraph/saved_weights", "paddlenlp_ernie3_cls/model_state"])
def test_reads_as_paddle_does(file):
    np.testing.assert_equal(
        read_pdparams(FIXTURES / f"{file}.pdparams"), load_state(FIXTURES / f"{file}.pdparams")
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.dictionaries(st.text("ab.", min_size=1), ARRAYS, max_size=3), st.sampled_from([2, 3, 4]), st.booleans()
)
def test_any_numeric_arrays_come_back(read, arrays, protocol, by_columns):
    arrays = {name: array.T if by_columns else array for name, array in arrays.items()}
    np.testing.assert_equal(read(pickle.dumps(OrderedDict(arrays), protocol)), arrays)


def test_a_large_array_that_paddle_sliced_is_joined(read):
    whole = np.arange(6, dtype="float32")
    slicing = {"table": {"OriginShape": (2, 3), "slices": ["table@@.0", "table@@.1"]}}
    saved = {"table@@.0": whole[:4], "table@@.1": whole[4:], "UnpackBigParamInfor@@": slicing}
    np.testing.assert_equal(read(pickle.dumps(saved, 2)), {"table": whole.reshape(2, 3)})


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_a_pickle_cannot_run_code(read, protocol, tmp_path):
    marker = tmp_path / "ran"
    for call in (Call(Path.touch, (marker,)), Call(eval, (f"open({str(marker)!r}, 'w')",))):
        with pytest.raises(StepError, match=r"weights\.pdparams is a pickle that calls"):
            read(pickle.dumps({"weight": call}, protocol))
    assert not marker.exists()


def test_numpy_never_sees_a_pickles_arguments(read):
    assert read(pickle.dumps({"pointers": Call(np.ndarray, ((1,), "O", b"\1" * 8))}, 4)) == {}
    with pytest.raises(StepError, match="other than numbers"):
        read(pickle.dumps({"objects": np.array([1, "a"], object)}, 4))


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x04}r\xff\xff\xff\x7f.",
        b"\x80\x05\x96" + (2**40).to_bytes(8, "little") + b".",
        pickle.dumps([1]),
    ],
    ids=["memo index", "length", "no dict"],
)
def test_false_sizes_and_other_content_are_refused(read, data):
    with pytest.raises(StepError, match="cannot be read"):
        read(data)


def test_a_dict_that_holds_itself_ends(read):
    saved = {"bias": np.ones(2, "float32")}
    saved["again"] = saved
    assert list(read(pickle.dumps(saved, 4))) == ["bias"]


@pytest.mark.parametrize("protocol", [2, 4])
def test_only_our_errors_come_out_of_damaged_files(read, protocol):
    whole = pickle.dumps(
        {"a": np.ones((2, 2), "float32"), "b": {"c": ("name", np.ones(2, "uint16"))}}, protocol
    )
    for length in range(len(whole)):
        with pytest.raises(StepError):
            read(whole[:length])
    refused = 0
    for data in mutations(whole, 1500):
        try:
            assert all(array.dtype.kind in "biuf" for array in read(data).values())
        except StepError:
            refused += 1
    assert refused > 750
