import numpy as np
import pytest

from arrayort.errors import Fail
from tests.ops.expectations import check_gives, check_refused, counting
from tests.ops.one_node import check, run
from tests.support import assert_same, floats

PLACEMENTS = [
    ((9,), {"kernel_shape": [1]}),
    ((9,), {"kernel_shape": [3], "strides": [2], "pads": [2, 1]}),
    ((2,), {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}),
    ((6, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((6, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}),
    ((5, 5), {"kernel_shape": [2, 2], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((8, 9), {"kernel_shape": [3, 2], "dilations": [2, 3], "strides": [2, 2], "pads": [1, 1, 0, 1], "ceil_mode": 1}),
    ((6, 7), {"kernel_shape": [2, 4], "strides": [1, 2], "auto_pad": "SAME_UPPER"}),
    ((6, 7), {"kernel_shape": [2, 4], "strides": [1, 2], "auto_pad": "SAME_LOWER"}),
    ((6, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "VALID"}),
    ((4, 5, 6), {"kernel_shape": [2, 3, 2], "strides": [1, 2, 3], "pads": [1, 0, 1, 0, 2, 0]}),
]


@pytest.mark.parametrize(("sizes", "attributes"), PLACEMENTS)
def test_max_pool(sizes, attributes):
    check("MaxPool", floats(2, 3, *sizes), opset=22, **attributes)


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize(("sizes", "attributes"), PLACEMENTS)
def test_max_pool_indices_are_of_the_first_maximum(sizes, attributes, storage_order):
    check("MaxPool", floats(2, 3, *sizes).round(), outputs=2, storage_order=storage_order, opset=22, **attributes)


@pytest.mark.parametrize(("sizes", "attributes"), PLACEMENTS)
def test_average_pool(sizes, attributes):
    check("AveragePool", floats(2, 3, *sizes), opset=22, **attributes)
    check("AveragePool", floats(2, 3, *sizes), count_include_pad=1, opset=22, **attributes)


@pytest.mark.parametrize(("dilations", "windows"), [([1, 1], 3), ([2, 1], 3), ([1, 2], 2)])
def test_taps_beyond_the_pads_never_count(dilations, windows):
    attributes = {"kernel_shape": [1, 3], "strides": [1, 2], "ceil_mode": 1, "count_include_pad": 1}
    ones = np.ones((1, 1, 2, 6), np.float32)
    check_gives(ones[..., :windows], "AveragePool", ones, dilations=dilations, **attributes)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.int8, -128), (np.uint8, 0), (np.float16, -np.inf)])
def test_pads_never_win_a_maximum(dtype, lowest):
    x = np.full((1, 1, 2), lowest, dtype)
    assert_same(run("MaxPool", x, kernel_shape=[3], pads=[1, 1], outputs=2), [x, np.zeros(x.shape, np.int64)])


def test_nan_wins_a_maximum():
    x = np.array([[[1, np.nan, 3, 2]]], np.float32)
    expected = np.array([[[np.nan, np.nan, 3]]], np.float32)
    check_gives(expected, "MaxPool", x, kernel_shape=[2])
    assert_same(run("MaxPool", x, kernel_shape=[2], outputs=2), [expected, np.array([[[1, 1, 2]]])])
    check_gives(expected[..., :1], "GlobalMaxPool", x)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (1, 2, 3, 4, 2), (0, 3, 2, 2)])
def test_global_pools(op_type, shape):
    check(op_type, floats(*shape))


@pytest.mark.parametrize(("op_type", "attributes"), [("GlobalAveragePool", {}), ("AveragePool", {"kernel_shape": [9]})])
def test_float16_sums_do_not_overflow(op_type, attributes):
    x = np.full((1, 2, 9), 60000, np.float16)
    check_gives(x[..., :1], op_type, x, **attributes)


def test_automatic_pads_allow_for_dilation_and_ignore_ceil_mode():
    x = counting(1, 1, 6)
    check_gives(
        np.float32([[[2, 3, 4, 5, 4, 5]]]), "MaxPool", x, kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER"
    )
    check_gives(np.float32([[[2, 4]]]), "MaxPool", x, kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_an_input_just_smaller_than_the_window_gives_nothing(op_type):
    check(op_type, floats(1, 2, 2, 5), kernel_shape=[3, 3])


@pytest.mark.parametrize(
    ("text", "shape", "attributes"),
    [
        ("smaller than the kernel [9]", (1, 1, 4), {"kernel_shape": [9]}),
        ("a pad of 2", (1, 1, 4), {"kernel_shape": [2], "pads": [2, 0]}),
        ("empty spatial axis", (1, 1, 0), {"kernel_shape": [1]}),
    ],
)
def test_refusals(text, shape, attributes):
    check_refused(Fail, text, "MaxPool", counting(*shape), **attributes)
