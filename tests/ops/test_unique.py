import numpy as np
import pytest

from tests.ops.one_node import BFLOAT16, check, integers, run
from tests.support import floats


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8, str])
@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("shape", "axis"), [((3, 4), None), ((9,), 0), ((9, 2), 0), ((2, 9, 1), 1), ((2, 9), -1)])
def test_unique(shape, axis, is_sorted, dtype):
    x = integers(*shape, low=-1, high=1).astype(dtype)
    check("Unique", x.astype(object) if dtype is str else x, axis=axis, sorted=is_sorted, outputs=4)


@pytest.mark.parametrize(("x", "count"), [(floats(), 1), (floats(0, 2), 0), (np.zeros(3, BFLOAT16), 1)])
def test_unique_of_few_values(x, count):
    assert [y.shape for y in run("Unique", x, outputs=4, opset=28)] == [(count,), (count,), (x.size,), (count,)]


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(
    "x",
    [
        integers(300, low=-128, high=127, dtype=np.int8),
        integers(300, low=2**64 - 50, high=2**64 - 1, dtype=np.uint64),
        np.int64([2**63 - 1, -(2**63), 0, 2**63 - 1]),
        np.float32([np.nan, 0.0, 2, -0.0, np.nan, -np.inf, 2]),
        np.array([True, False, True]),
        integers(200, 3, low=-2, high=2),
        integers(9, 40, low=0, high=300)[integers(30, low=0, high=8)],
    ],
    ids=lambda x: f"{x.dtype}{x.shape}",
)
def test_unique_by_table_by_sorting_and_of_long_slices(x, is_sorted):
    values, firsts, inverse, counts = np.unique(x, True, True, True, None if x.ndim == 1 else 0)
    order = np.arange(len(values)) if is_sorted else firsts.argsort()
    expected = values[order], firsts[order], order.argsort()[inverse], counts[order]
    for actual, wanted in zip(run("Unique", x, axis=0, sorted=is_sorted, outputs=4), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
