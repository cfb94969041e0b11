import numpy as np
import pytest

from arrayort.errors import Fail, InvalidArgument
from tests.ops.expectations import check_gives, check_refused, counting, ints
from tests.ops.one_node import check, run
from tests.support import floats

X = floats(3, 4, 5)
REDUCTIONS = ["add", "mul", "max", "min"]


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [ints(-3), ints([]), ints([[2, -1], [0, 0]], np.int32)])
def test_gather(indices, axis):
    check("Gather", X, indices, axis=axis)


@pytest.mark.parametrize("data", [ints([2**62 + 1, 5]), np.array(["one", "two"], object)])
def test_gather_one_element(data):
    check("Gather", data, ints(0))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 1, 3), (2, 0, 3)])
def test_gather_elements(shape, axis):
    check("GatherElements", X, np.random.default_rng(0).integers(-3, 3, shape), axis=axis)


@pytest.mark.parametrize(
    ("shape", "batch_dims"),
    [((3,), 0), ((1,), 0), ((6, 2), 0), ((0, 3), 0), ((3, 1), 1), ((3, 2, 2), 1), ((3, 4, 2, 1), 2)],
)
def test_gather_nd(shape, batch_dims):
    check("GatherND", X, np.random.default_rng(0).integers(-3, 3, shape), batch_dims=batch_dims)


def test_scatter_elements():
    indices, updates = ints([[[1, -1], [0, 2]]]), floats(1, 2, 2)
    check("ScatterElements", X, indices, updates, axis=1)
    check("Scatter", X, indices % 4, updates, axis=2, opset=10)


@pytest.mark.parametrize("indices", [ints([[2], [0]]), ints([1, -1, 2]), ints([[[0, 1]], [[2, -1]]]), ints([[]]).T])
def test_scatter_nd(indices):
    check("ScatterND", X, indices, floats(*indices.shape[:-1], *X.shape[indices.shape[-1] :], seed=1))


def test_an_empty_tuple_addresses_the_whole_tensor():
    check_gives(3 * X, "ScatterND", X, ints([[], []]), np.stack([X, X]), reduction="add", opset=29)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_repeated_indices_are_all_reduced(reduction, dtype):
    data, updates = (4 * floats(3, 2)).astype(dtype), (4 * floats(4, 2)).astype(dtype)
    check("ScatterND", data, ints([[0], [2], [0], [-3]]), updates, reduction=reduction)
    check("ScatterElements", data, ints([[0, 1], [0, 1], [2, -2], [0, 0]]), updates, reduction=reduction)


@pytest.mark.parametrize(
    ("dtype", "data", "updates", "expected"),
    [
        (np.float32, [1, 2], [2, 6], [3, 2]),
        (np.float16, [60000, 2], [60000, 60000], [60000, 2]),
        (np.int8, [-128, 2], [-128, -127], [-128, 2]),
        (np.int64, [2**63 - 1, -5], [2**63 - 2, 2**63 - 3], [2**63 - 2, -5]),
        (np.uint64, [2**64 - 1, 5], [2**64 - 1, 2**64 - 2], [2**64 - 2, 5]),
    ],
)
def test_scattered_mean_rounds_down_and_never_overflows(dtype, data, updates, expected):
    data, updates, expected = (np.array(values, dtype) for values in (data, updates, expected))
    check_gives(expected, "ScatterElements", data, ints([0, -2]), updates, reduction="mean", opset=29)
    check_gives(expected, "ScatterND", data, ints([[0], [-2]]), updates, reduction="mean", opset=29)


@pytest.mark.parametrize("x", [X > 0, np.array([0, np.nan, -0.0, 2], np.float32), ints([[0, 0]]), floats(2, 0)])
def test_non_zero(x):
    check("NonZero", x)


@pytest.mark.parametrize("value", [0, 1])
def test_non_zero_of_a_scalar_has_no_rows(value):
    check_gives(np.empty((0, value), np.int64), "NonZero", ints(value))


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("condition", [[0, 1, 1], [1], [0, 0], [1, 0, 1, 0, 0, 1]])
def test_compress(condition, axis):
    check("Compress", X, ints(condition, bool), axis=axis)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("index 3 is out of bounds [-3, 2]", ("Gather", X, ints(3))),
        ("index -4 is out of bounds [-3, 2]", ("Gather", X, ints([0, -4]))),
        ("size 0", ("Gather", counting(0, 2), ints([0]))),
        ("on axis 2", ("GatherElements", X, np.zeros((1, 1, 6), np.int64))),
        ("index 4 is out of bounds [-4, 3]", ("GatherND", X, ints([[0, 4]]))),
        ("4 indices", ("GatherND", X, ints([[0, 0, 0, 0]]))),
        ("index 5 is", ("ScatterND", X, ints([[0, 0, 5]]), floats(1))),
        ("shape [1, 4], but the indices select [1, 5]", ("ScatterND", X, ints([[0, 0]]), floats(1, 4))),
        ("index -9 is", ("ScatterElements", X, ints([[[-9]]]), floats(1, 1, 1))),
        ("shape [1, 1, 2]", ("ScatterElements", X, ints([[[0]]]), floats(1, 1, 2))),
    ],
)
def test_refusals(text, arguments):
    check_refused(InvalidArgument, text, *arguments)


def test_gather_elements_has_its_own_error_class():
    check_refused(Fail, "index 7 is", "GatherElements", X, ints([[[7, 0]]]))


@pytest.mark.parametrize("shape", [(3, 1, 5, 7), (4, 0, 2), (2, 0)])
def test_non_zero_counts_nan_but_not_minus_zero(shape):
    x = np.random.default_rng(0).choice(np.float32([0, -0.0, np.nan, 0.25]), shape).T
    np.testing.assert_array_equal(run("NonZero", x)[0], np.stack(x.nonzero()), strict=True)
