"""The members of the array module that are not simply CuPy's, against NumPy's."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from arrayort.array.dtypes import FLOAT32
from arrayort.array.host import HOST
from arrayort.eps.cuda.gpu import Gpu
from tests.eps.cuda.sessions import assert_matches_cpu, on_gpu
from tests.support import build, floats, node

# Shapes of the two operands, and the views that are taken of them.
PRODUCTS = {
    "matrices": ((3, 4), (4, 5), lambda a, b: (a, b)),
    "transposed": ((4, 3), (5, 4), lambda a, b: (a.T, b.T)),
    "parts of wider rows": ((3, 9), (4, 7), lambda a, b: (a[:, 2:6], b[:, 1:6])),
    "gaps and reversals": ((3, 8), (4, 5), lambda a, b: (a[:, ::2], b[::-1])),
    "vectors": ((4,), (8,), lambda a, b: (a, b[::2])),
    "vector and stack": ((4,), (2, 4, 5), lambda a, b: (a, b)),
    "stack and vector": ((2, 3, 4), (4,), lambda a, b: (a, b)),
    "outer": ((3, 2), (2, 5), lambda a, b: (a[:, :1], b[1:])),
    "one shared matrix": ((3, 4), (2, 6, 4, 5), lambda a, b: (a, b)),
    "crossed broadcast": ((2, 1, 3, 4), (6, 4, 5), lambda a, b: (a, b)),
    "heads": ((2, 3, 6, 4), (2, 5, 6, 4), lambda a, b: (a.transpose(0, 2, 1, 3), b.transpose(0, 2, 3, 1))),
    "reversed stack": ((2, 3, 4), (2, 4, 5), lambda a, b: (a[::-1], b)),
    "no depth": ((3, 0), (0, 5), lambda a, b: (a, b)),
    "no rows": ((2, 0, 4), (4, 5), lambda a, b: (a, b)),
}


@pytest.fixture(scope="module")
def gpu(cupy):
    return Gpu(cupy)


def both(gpu, function, *arrays):
    """`function(xp, *arrays)` on the GPU and on the host."""
    with gpu.running():
        actual = function(gpu.xp, *map(gpu.xp.asarray, arrays)).get()
    with np.errstate(all="ignore"):
        expected = np.asarray(function(HOST, *map(np.copy, arrays)))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return actual, expected


def assert_identical(actual, expected):
    if actual.dtype.kind in "fV":
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, bfloat16, np.int32])
@pytest.mark.parametrize("name", PRODUCTS)
def test_matmul(name, dtype, gpu):
    *shapes, views = PRODUCTS[name]
    operands = [np.rint(2 * floats(*shape, seed=seed)).astype(dtype) for seed, shape in enumerate(shapes)]
    actual, expected = both(gpu, lambda xp, a, b: xp.matmul(*views(a, b)), *operands)
    np.testing.assert_array_equal(actual.astype(float), expected.astype(float))


@pytest.mark.parametrize("name", ["transposed", "parts of wider rows", "one shared matrix", "vectors"])
def test_matmul_reads_views_where_they_lie(name, gpu, stand_in):
    *shapes, views = PRODUCTS[name]
    with gpu.running():
        gpu.xp.matmul(*views(*(gpu.xp.asarray(floats(*shape)) for shape in shapes)))
    assert stand_in.counts["launches"] == 1


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_narrow_products_accumulate_in_float32(dtype, gpu):
    actual, _ = both(gpu, lambda xp, x: xp.matmul(x, x.swapaxes(1, 2)), np.ones((2, 1, 8192), dtype))
    assert actual.astype(float).tolist() == [[[8192]]] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("depth", "beta"), [(4, 0.5), (4, 0.0), (0, 2.0)])
def test_gemm(depth, beta, dtype, cupy):
    feeds = {"a": floats(depth, 3, dtype=dtype), "b": floats(5, depth, dtype=dtype), "c": floats(5, dtype=dtype)}
    model = build([node("Gemm", list(feeds), ["y"], alpha=0.25, beta=beta, transA=1, transB=1)], feeds)
    ours = on_gpu(model)
    assert_matches_cpu(ours, model, feeds, rtol=8 * np.finfo(dtype).eps)
    assert [a.kernel for a in ours._assignments] == ["cuda product" if depth else "cuda elementwise"]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8, np.bool_])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_reduce_folds_repeated_indices(reduction, dtype, gpu):
    def scattered(xp, target, rows, updates):
        xp.scatter_reduce(target, (rows,), updates, reduction)
        return target

    rng = np.random.default_rng(0)
    target, updates = (rng.choice([-2, -1, 1, 2, 3, 0], (rows, 3)).astype(dtype) for rows in (5, 13))
    if dtype is np.float32:
        target[0, 0] = updates[5, 1] = np.nan
    actual, expected = both(gpu, scattered, target, rng.integers(-4, 1, 13), updates)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("member", ["fmod", "remainder"])
@pytest.mark.parametrize(
    "values",
    [
        np.int64([2**62 + 1, -(2**62) - 1, 7, -7, 3]),
        np.uint64([2**63 + 5, 2**53 + 1, 10]),
        np.float32([1e20, -5.5, 3, -3, 0, -0.0, np.inf, -np.inf, np.nan]),
        np.array([6, -5.5, 3, -3], bfloat16),
    ],
    ids=lambda values: values.dtype.name,
)
def test_remainders_are_exact(member, values, gpu):
    assert_identical(*both(gpu, lambda xp, x: getattr(xp, member)(x[:, None], x), values))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_narrow_floats_keep_their_type(dtype, gpu):
    assert_identical(*both(gpu, lambda xp, x: xp.where(x > 0, xp.erf(x), x), np.array([-1, 0.5, 9], dtype)))


def test_a_seed_gives_the_cpus_numbers(gpu):
    for member in ("random_normal", "random_uniform"):
        assert_identical(*both(gpu, lambda xp, member=member: getattr(xp, member)((2, 3), FLOAT32, 7)))
