"""Generated kernels against NumPy: every function and cast on every type, and the other primitives on awkward sizes."""

from functools import partial
from itertools import product

import numpy as np
import pytest

from arrayort.array.dtypes import BOOL, FLOAT_TYPES, accumulator, limits
from arrayort.array.host import HOST
from arrayort.compiler.maps import BINARY, UNARY
from arrayort.compiler.region import evaluate
from arrayort.compiler.untraceable import DTYPES
from arrayort.eps.cuda.compiler import CudaCompiler
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.options import Options
from tests.eps.cuda.stand_in.kernels import build_for
from tests.support import floats

each_dtype = pytest.mark.parametrize("dtype", sorted(DTYPES, key=str), ids=str)


@pytest.fixture(scope="module")
def compute(cupy):
    """The results of `function(xp, *arrays)`, for each function."""
    compiler = CudaCompiler(Gpu(cupy), Options())

    def one(function, arrays):
        with compiler.gpu.running():
            return evaluate(compiler, function, list(map(cupy.asarray, arrays)), {}).get()

    def compute(functions, *arrays):
        stored = [lambda xp, *inputs, f=f: f(xp, *inputs).tensor() for f in functions]
        build_for([partial(one, function, arrays) for function in stored])
        return [one(function, arrays) for function in stored]

    return compute


def samples(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in FLOAT_TYPES:
        return np.array([0, -0.0, 0.3, -0.7, 1, -1, 1.5, 2.5, -3, 7, 100.25, np.inf, -np.inf, np.nan], dtype)
    lowest, highest = limits(dtype)
    return np.array(
        [*{lowest, highest, highest // 3, *[n for n in (0, 1, 2, 3, 7, 64, -1, -2, -7) if n >= lowest]}], dtype
    )


def functions_on(dtype):
    """Those that NumPy computes in this very type, with their counts of operands."""
    found = [("erf", 1)] * (dtype in FLOAT_TYPES)
    for name in (*UNARY, *BINARY):
        ufunc = getattr(np, name)
        try:
            if ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))[0] == dtype:
                found.append((name, ufunc.nin))
        except TypeError:
            continue
    return found


def on_numpy(name, *operands):
    dtype = operands[0].dtype
    if name == "power" and dtype.kind == "i":  # NumPy refuses a negative exponent.
        base, exponent = operands
        return np.where(
            (exponent < 0) & (base != 1) & (base != -1), 0, base ** np.where(exponent < 0, exponent & 1, exponent)
        )
    with np.errstate(all="ignore"):
        result = (HOST.erf if name == "erf" else getattr(np, name))(*[x.astype(accumulator(dtype)) for x in operands])
        return result if result.dtype == BOOL else result.astype(dtype)


@each_dtype
def test_functions(dtype, compute):
    pairs, named = np.array(list(product(samples(dtype), repeat=2)), dtype).T.copy(), functions_on(dtype)
    functions = [lambda xp, *x, name=name, count=count: getattr(xp, name)(*x[:count]) for name, count in named]
    for (name, count), actual in zip(named, compute(functions, *pairs), strict=True):
        expected = on_numpy(name, *pairs[:count])
        assert actual.dtype == expected.dtype, name
        if expected.dtype in FLOAT_TYPES:
            units = 4 if dtype.itemsize > 2 else 1
            spacing = float(np.spacing(dtype.type(1)))
            np.testing.assert_allclose(
                actual.astype(float), expected.astype(float), units * spacing, 1e-37, err_msg=name
            )
        else:
            np.testing.assert_array_equal(actual, expected, name)


@each_dtype
def test_casts(dtype, compute):
    x, targets = samples(dtype), sorted(DTYPES - {dtype}, key=str)
    for target, actual in zip(targets, compute([lambda xp, x, to=to: x.astype(to) for to in targets], x), strict=True):
        fits = np.ones(x.shape, bool)
        if dtype in FLOAT_TYPES and target.kind in "iu":  # The specification leaves the others open.
            fits = np.isfinite(x) & ((x.astype(float) > -1) | (target.kind == "i"))
        with np.errstate(all="ignore"):
            expected = x.astype(target)
        wide = float if target in FLOAT_TYPES else target
        np.testing.assert_array_equal(actual[fits].astype(wide), expected[fits].astype(wide), str(target))


def test_a_double_is_rounded_to_16_bits_only_once(compute):
    x = np.float64([1 + 2**-11 + 2**-40, 1 + 2**-11, 1 + 3 * 2**-11 - 2**-40])
    assert compute([lambda xp, x: x.astype(np.float16)], x)[0].tolist() == [1 + 2**-10, 1, 1 + 2**-10]


# With teams of one thread, of a warp and of a block, and in parts.
LINES = [((5, 3), 1), ((3, 300), 1), ((300, 3), 0), ((40, 70), 0), ((2, 70_001), 1), ((2100, 33), 0), ((3, 4, 5), 1)]


@pytest.mark.parametrize(("shape", "axis"), LINES, ids=str)
def test_reductions(shape, axis, compute):
    x, names = floats(*shape).round(1), ("sum", "max", "argmax", "argmin")  # With ties.
    x.flat[x.size * 2 // 3] = np.nan
    functions = [lambda xp, x, name=name: getattr(x, name)(axis) for name in names]
    for name, actual in zip(names, compute(functions, x), strict=True):
        np.testing.assert_allclose(actual, getattr(x.astype(float), name)(axis), atol=1e-3, err_msg=name)


def test_a_long_sum_of_like_values_stays_accurate(compute):
    count = 3_000_000
    (total,) = compute([lambda xp, x: xp.broadcast_to(x[:1], (count,)).sum()], np.float32([0.7, 0]))
    assert total == pytest.approx(0.7 * count, rel=1e-5)


@pytest.mark.parametrize(("shape", "axis"), [((5, 3), 1), ((2, 700), 1), ((300, 3), 0), ((2, 17_000), 0)], ids=str)
def test_scans(shape, axis, compute):
    x = np.random.default_rng(0).choice(np.int64([-1, 1, 1, 3]), shape)
    functions = [lambda xp, x: x.astype(np.float32).cumsum(axis), lambda xp, x: x.cumprod(axis)]
    for actual, expected in zip(compute(functions, x), (x.cumsum(axis), x.cumprod(axis)), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("length", "count"), [(1, 1), (32, 32), (33, 5), (1100, 40), (1100, 1100)])
def test_selection(length, count, compute):
    x = floats(2, length).round(1)
    x[1, ::7] = np.nan
    functions = [lambda xp, x, largest=largest: xp.best_positions(x, count, 1, largest) for largest in (False, True)]
    keys = np.nan_to_num(x, nan=99)
    for actual, key in zip(compute(functions, x), (keys, -keys), strict=True):
        np.testing.assert_array_equal(actual, key.argsort(kind="stable")[:, :count])
