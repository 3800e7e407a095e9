import numpy as np
import pytest

from engine import StepError
from steps.files.fluid_tensors import read_records, read_tensor
from tests.checkpoints import FIXTURES
from tests.fuzzing import mutations
from tests.paddle_files import load_variables, save_variables

BIAS = (FIXTURES / "ernie2_fluid/params/pooled_fc.b_0").read_bytes()


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
)
@pytest.mark.parametrize("shape", [(), (300,), (2, 130, 1)])
def test_reads_what_paddle_writes(dtype, shape, tmp_path):
    array = np.asarray(np.random.default_rng(0).uniform(0, 100, shape), dtype)
    save_variables(tmp_path, {"variable": array})
    np.testing.assert_array_equal(read_tensor(tmp_path / "variable"), array, strict=True)


def test_a_combined_file_holds_the_variables_in_order_of_name():
    variables = load_variables(FIXTURES / "ernie2_fluid/params")
    del variables["task_embedding"]  # This program was saved without it.
    records = read_records(FIXTURES / "ernie2_fluid_infer_combined/__params__")
    for record, name in zip(records, sorted(variables), strict=True):
        np.testing.assert_array_equal(record, variables[name], strict=True)


def test_every_truncation_and_a_surplus_are_refused(tmp_path):
    for data in [*(BIAS[:length] for length in range(len(BIAS))), BIAS + b"\0", BIAS * 2]:
        (tmp_path / "bias").write_bytes(data)
        with pytest.raises(StepError, match="bias"):
            read_tensor(tmp_path / "bias")


def test_only_our_errors_come_out_of_damaged_headers(tmp_path):
    refused = 0
    for data in mutations(BIAS, 2000, span=28):
        (tmp_path / "bias").write_bytes(data)
        try:
            assert read_tensor(tmp_path / "bias").nbytes < len(data)
        except StepError:
            refused += 1
    assert refused > 1000
