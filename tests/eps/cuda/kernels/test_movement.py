from itertools import permutations

import numpy as np
import pytest

from tests.eps.cuda.kernels.harness import assert_same_refusal, assert_tuned, one_node

each_width = pytest.mark.parametrize("dtype", [np.uint8, np.int64])


def numbers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(1, 100, shape).astype(dtype)


def assert_moved(cupy, op_type, *inputs, arrays=1, opset=23, **attributes):
    """Exactly, by a kernel. The inputs after the first `arrays` are constants."""
    nodes, feeds = one_node(op_type, *inputs, **attributes)
    assert_tuned(cupy, nodes, feeds, constants=list(feeds)[arrays:], tolerance=0, opset=opset)


@each_width
@pytest.mark.parametrize("perm", list(permutations(range(3))), ids=str)
def test_transpose(cupy, dtype, perm):
    assert_moved(cupy, "Transpose", numbers(3, 9, 24, dtype=dtype), perm=perm)


@pytest.mark.parametrize("shape", [(), (1, 1), (3, 0, 2), (2,) * 10], ids=str)
def test_transpose_of_no_axes_and_of_many(cupy, shape):
    assert_moved(cupy, "Transpose", numbers(*shape))


@each_width
@pytest.mark.parametrize("bounds", [([1, 2], [3, 30], [0, 2], [1, 1]), ([-1], [-99], [2], [-3]), ([2], [2], [1], [1])])
def test_slice(cupy, dtype, bounds):
    assert_moved(cupy, "Slice", numbers(4, 5, 32, dtype=dtype), *map(np.int64, bounds))


def test_split(cupy):
    assert_moved(cupy, "Split", numbers(3, 12), np.int64([4, 0, 8]), axis=1, outputs=3)


@each_width
@pytest.mark.parametrize(
    ("shapes", "axis"), [([(2, 16), (2, 3), (2, 32)], 1), ([(2, 3, 16), (0, 9, 9), (1, 3, 16)], -3), ([(1,)] * 11, 0)]
)
def test_concat(cupy, dtype, shapes, axis):
    parts = [numbers(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    assert_moved(cupy, "Concat", *parts, arrays=len(parts), axis=axis)


@pytest.mark.parametrize("repeats", [(2, 1, 3), (1, 4, 1), (1, 1, 1), (2, 0, 1)], ids=str)
def test_tile(cupy, repeats):
    assert_moved(cupy, "Tile", numbers(2, 3, 4), np.int64(repeats))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize(
    "pads",
    [(0, 1, 2, 1, 0, 3), (0, 9, 0, 0, 7, 0), (1, -1, -3, 0, 2, 5), (0, -2, 0, 0, 3, 0), (2, 0, 0, 0, 0, 0)],
    ids=str,
)
def test_pad(cupy, mode, pads):
    assert_moved(cupy, "Pad", numbers(2, 3, 16), np.int64(pads), np.float32(7), mode=mode)


def test_pad_of_nothing_and_beyond_the_input(cupy):
    assert_moved(cupy, "Pad", numbers(0, 3), np.int64([2, 0, 1, 1]))
    assert_moved(cupy, "Pad", numbers(2, 3), np.int64([-5, 4]), np.float32(-0.0), np.int64([-1]))
    assert_moved(cupy, "Pad", numbers(2, 3), pads=(1, 0, 0, 2), value=1.5, opset=10)


@each_width
@pytest.mark.parametrize(
    ("axis", "indices"), [(0, np.int64([[4, -5], [0, 2]])), (1, np.int32([-1, 1, 1])), (-1, np.int64(3)[...])], ids=str
)
def test_gather(cupy, dtype, axis, indices):
    assert_moved(cupy, "Gather", numbers(5, 3, 16, dtype=dtype), indices, arrays=2, axis=axis)


def test_gather_of_nothing(cupy):
    assert_tuned(cupy, *one_node("Gather", numbers(5, 3), np.int64([])))


@each_width
@pytest.mark.parametrize("indices", [[[3], [-4]], [[[0, 1]], [[-1, -1]]], [[1, 2, 15], [0, 0, -16]], [[]]], ids=str)
def test_scatter(cupy, dtype, indices):
    data, indices = numbers(4, 3, 16, dtype=dtype), np.int64(indices)
    updates = numbers(*indices.shape[:-1], *data.shape[indices.shape[-1] :], dtype=dtype, seed=1)
    assert_moved(cupy, "ScatterND", data, indices, updates, arrays=3)


@pytest.mark.parametrize("dtype", [np.int8, "bfloat16", np.float32, np.int64])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_folds_repeated_indices(cupy, dtype, reduction):
    data, updates = (numbers(4, 5, dtype=int) - 50).astype(dtype), numbers(4, 5, dtype=dtype, seed=1)
    indices = np.int64([[1], [-3], [0], [-1]])
    assert_moved(cupy, "ScatterND", data, indices, updates, arrays=3, reduction=reduction)


@pytest.mark.parametrize("index", [4, -5, 2**62])
def test_an_index_out_of_range_is_refused(cupy, index):
    assert_same_refusal(*one_node("Gather", numbers(4, 3), np.int64([0, index])))
    for reduction in "none", "add":
        assert_same_refusal(
            *one_node("ScatterND", numbers(3, 4), np.int64([[0, index]]), numbers(1), reduction=reduction)
        )


def test_an_empty_axis_has_no_index(cupy):
    assert_same_refusal(*one_node("Gather", numbers(0, 3), np.int64([0])))
