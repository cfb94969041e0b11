"""The staged elementwise functions and casts give NumPy's results, on each instruction set."""

import ctypes
import math
import struct
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
import pytest

from arrayort.array.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOAT_TYPES,
    INT8,
    INT64,
    STRING,
    accumulator,
    limits,
)
from arrayort.eps.cpu.staging import jit
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.functions import ELEMENTS, apply, cast, loaded, stored, supports
from arrayort.eps.cpu.staging.target import baseline, runnable

PREDICATES = ["isnan", "less", "less_equal", "equal", "not_equal"]
EXTREMES = ["maximum", "minimum", "fmax", "fmin"]
APPROXIMATE = [
    *("exp", "expm1", "log", "log1p", "logaddexp", "power", "erf", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
]
NAMES = [
    *("abs", "ceil", "floor", "rint", "trunc", "sign", "negative", "invert", "sqrt"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
    *PREDICATES,
    *EXTREMES,
    *APPROXIMATE,
]
DTYPES = sorted(ELEMENTS, key=str)
ULPS = {"erf": 6, "tanh": 6, "power": 1}  # Where the bound is not 4.
MOST_LANES = 64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def names_for(dtype):
    return [name for name in NAMES if supports(name, dtype)]


def arity(name):
    return 1 if name == "erf" else getattr(np, name).nin


def result_type(job, dtype):
    """A job is the name of a function, or the dtype to cast to."""
    return job if isinstance(job, np.dtype) else BOOL if job in PREDICATES else dtype


def staged(target, dtype, jobs, lanes):
    """The vectors have `lanes` lanes, whatever the builder's are."""
    k = Builder(target)
    size, inputs = k.integer_parameter(), [k.pointer_parameter(ELEMENTS[dtype]) for _ in range(2)]
    outputs = [k.pointer_parameter(ELEMENTS[result_type(job, dtype)]) for job in jobs]
    model = k.integer(0, ELEMENTS[dtype]).splat(lanes)
    for job, output in zip(jobs, outputs, strict=True):
        for index in k.range(size, step=lanes):
            operands = [loaded(model.derive(f"load {model.type}, {x + index}, align 1"), dtype) for x in inputs]
            result = (
                apply(job, dtype, *operands[: arity(job)]) if isinstance(job, str) else cast(operands[0], dtype, job)
            )
            output.store(index, stored(result, result_type(job, dtype)))
    return k


def run(target, dtype, jobs, lanes, a, b):
    size = -(-a.size // MOST_LANES) * MOST_LANES
    arrays = [np.resize(a, size), np.resize(b, size), *(np.zeros(size, result_type(job, dtype)) for job in jobs)]
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(arrays))
    signature(jit.link(jit.built(staged(target, dtype, jobs, lanes).source(), target), target))(
        size, *(array.ctypes.data for array in arrays)
    )
    return [array[: a.size] for array in arrays[2:]]


def special_values(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype not in FLOAT_TYPES:
        small = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 65, 65519, 65520]
        near_ties = [2**top + 2 ** (top - kept) + 1 for top in (30, 62) for kept in (8, 24, 53) if kept < top]
        values = [*limits(dtype), *(sign * value for value in small + near_ties for sign in (1, -1))]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    info = ml_dtypes.finfo(dtype)
    edges = [float(edge) for edge in (info.max, info.tiny, info.smallest_subnormal, 1 + info.eps, 1 - info.epsneg)]
    near_ties = [1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-11 + 2.0**-40, 2.0**-25, 2.0**-25 + 2.0**-70, 2.0**-134 + 2.0**-180]
    overflows = [88.7, 89.4, 103, 709.7, 710.4, 745, 65504, 65519.999, 65520, 2.0**31, 2.0**31 + 0.5, 2.0**32, 2.0**63]
    hard_angles = [math.pi / 2, math.pi, 45.553093477052, 252.898208, 16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    values = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 10, math.inf, math.nan, *edges, *near_ties, *overflows, *hard_angles])
    return np.concatenate([values, -values]).astype(dtype)


def random_values(dtype, rng, size):
    if dtype == BOOL:
        return rng.random(size) < 0.5
    anything = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    if dtype not in FLOAT_TYPES:
        return np.concatenate([anything, anything >> rng.integers(8 * dtype.itemsize, size=size).astype(dtype)])
    scales = 2.0 ** rng.uniform(-30, 66, size)
    ordinary = [rng.uniform(-scale, scale, size) for scale in (1, 4, 100, 750, scales)]
    near_one = 1 + rng.normal(size=size) * 2.0 ** rng.uniform(-50, 0, size)
    quarter_turns = np.rint(2.0 ** rng.uniform(0, 24, size)) * (math.pi / 2)
    return np.concatenate([anything, np.concatenate([*ordinary, near_one, quarter_turns]).astype(dtype)])


@cache
def operands_of(dtype, size=1000):
    """Every pair of special values, then random ones."""
    rng, specials = np.random.default_rng(0), special_values(dtype)
    a, b = random_values(dtype, rng, size), rng.permutation(random_values(dtype, rng, size))
    if dtype in FLOAT_TYPES:  # Powers over the whole range of results.
        bases = np.abs(a)
        exponents = rng.uniform(-1, 1, a.size) * math.log(limits(dtype)[1]) / np.log(bases.astype(FLOAT64))
        a, b = np.concatenate([a, bases]), np.concatenate([b, exponents.astype(dtype)])
    return np.concatenate([specials.repeat(specials.size), a]), np.concatenate([np.tile(specials, specials.size), b])


def assert_all(right, job, got, expected, *operands):
    wrong = np.flatnonzero(~right)[:3]
    assert not wrong.size, f"{job} of {[x[wrong] for x in operands]} is {got[wrong]}, not {expected[wrong]}"


def identical(got, expected):
    unsigned = f"u{got.itemsize}"
    return (got.view(unsigned) == expected.view(unsigned)) | ((got != got) & (expected != expected))


def precise_result(name, *operands):
    if name == "erf":
        return np.vectorize(math.erf)(operands[0].astype(FLOAT64))
    wide = np.longdouble if operands[0].dtype == FLOAT64 else FLOAT64
    if name == "logaddexp":  # NumPy too rounds the difference of the operands, and exp magnifies that error.
        a, b = (x.astype(accumulator(x.dtype)) for x in operands)
        return np.maximum(a, b) + np.logaddexp(0, np.where(a == b, 0, -np.abs(a - b)).astype(wide))
    # Multiplying makes signalling NaNs quiet. With one, the C library gives NaN even for a power of 1.
    precise = getattr(np, name)(*(x.astype(wide) * 1 for x in operands))
    # The C library's long double power is wrong for a base of -inf and an exponent of -2^63.
    return np.where(np.isinf(operands[0]), np.power(*operands), precise) if name == "power" else precise


def ulps_off(name, got, precise, *operands):
    info, scale = ml_dtypes.finfo(got.dtype), np.abs(precise)
    if name == "logaddexp":  # A negative operand cancels the logarithm, in NumPy too.
        scale = np.maximum(scale, np.abs(np.maximum(*operands).astype(FLOAT64)))
    ulp = np.ldexp(np.longdouble(1), np.frexp(np.maximum(scale, float(info.tiny)))[1] - 1 - info.nmant)
    return np.where(identical(got, precise.astype(got.dtype)), 0, np.abs(got.astype(precise.dtype) - precise) / ulp)


def exact_result(name, a, *others):
    if name == "power" and a.dtype.kind == "i":  # NumPy refuses negative exponents.
        (b,) = others
        return np.where(b < 0, np.where((a == 1) | (a == -1), a ** (b & 1), 0), a ** np.maximum(b, 0))
    if a.dtype == BFLOAT16:
        return exact_result(name, *(x.astype(FLOAT32) for x in (a, *others))).astype(result_type(name, BFLOAT16))
    return getattr(np, name)(a, *others)


def check_function(name, got, *operands):
    if name in APPROXIMATE and got.dtype in FLOAT_TYPES:
        expected = precise_result(name, *operands)
        right = ulps_off(name, got, expected, *operands) <= (0.51 if got.itemsize == 2 else ULPS.get(name, 4))
        right &= (expected != 0) | identical(got, expected.astype(got.dtype))
    else:
        expected = exact_result(name, *operands)
        assert expected.dtype == got.dtype
        right = identical(got, expected)
        if name in EXTREMES:  # NumPy's choice between 0 and -0 depends on the CPU.
            right |= got == expected
    assert_all(right, name, got, expected, *operands)


def nearest_bfloat16(number):
    """ml_dtypes rounds twice, by way of float32."""
    if not 2.0**-140 < abs(number) < 2.0**128:
        return number
    step = Fraction(2) ** max(math.frexp(number)[1] - 8, -133)
    return math.copysign(round(Fraction(number) / step) * step, number)


def check_cast(got, x):
    target = got.dtype
    x = x.astype(FLOAT32) if x.dtype == BFLOAT16 else x
    if target == BFLOAT16 and x.itemsize > 2 and x.dtype != FLOAT32:
        expected = np.array([nearest_bfloat16(number) for number in x.tolist()], FLOAT64).astype(target)
    elif x.dtype in FLOAT_TYPES and target.kind in "iu":  # Beyond this range, NumPy's result depends on the CPU.
        whole, bits = np.trunc(x.astype(FLOAT64)), max(32, 8 * target.itemsize)
        highest = 2.0**bits if target.kind == "u" and target.itemsize > 2 else 2.0 ** (bits - 1)
        in_range = (whole >= -(2.0 ** (bits - 1))) & (whole < highest)
        wrapped = np.where(whole < 0, whole.astype(np.int64).astype(target), whole.astype(np.uint64).astype(target))
        lowest = np.array(-(2 ** (bits - 1))).astype(target)
        expected = np.where(in_range, wrapped, np.where((whole > 0) & (target.kind == "u"), 0, lowest))
    else:
        expected = x.astype(target)
    assert_all(identical(got, expected), f"cast to {target}", got, expected, x)


def check(target, dtype, jobs, lanes, a, b):
    for job, got in zip(jobs, run(target, dtype, jobs, lanes, a, b), strict=True):
        if isinstance(job, str):
            check_function(job, got, *(a, b)[: arity(job)])
        else:
            check_cast(got, a)


@pytest.fixture(params=list(runnable()))
def target(request):
    return runnable()[request.param]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_function_and_cast_matches_numpy(target, dtype):
    check(target, dtype, names_for(dtype) + DTYPES, target.lanes, *operands_of(dtype))


@pytest.mark.parametrize("lanes", [1, 2, MOST_LANES])
def test_any_number_of_lanes(lanes):
    target = next(iter(runnable().values()))
    for dtype, jobs in ((FLOAT16, ["sin", "fmod", INT64]), (FLOAT64, ["cos", FLOAT16]), (INT8, ["power", "remainder"])):
        check(target, dtype, jobs, lanes, *operands_of(dtype))


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_every_16_bit_float_and_every_tie_converts(target, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    check(target, dtype, [dtype, FLOAT32], target.lanes, x, x)
    ties = ((x[:-1].astype(FLOAT64) + x[1:].astype(FLOAT64)) / 2).astype(FLOAT32)
    around = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2)])
    check(target, FLOAT32, [dtype], target.lanes, around, around)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_results_that_a_float_can_hold_are_exact(target, dtype):
    """A cast to an integer would turn the least error into a whole unit."""
    powers = [(x, y, x**y) for x in range(-99, 100) for y in range(54) if abs(x**y) <= 1 / np.finfo(dtype).epsneg]
    x, y, expected = np.array(powers, dtype).T
    got, *at_zero = run(target, dtype, ["power", "cos", "cosh", "exp"], target.lanes, x, y)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.array(at_zero)[:, x == 0], 1)


def undefined_symbols(elf):
    (table,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    sections = [struct.unpack_from("<4xI16xQQI", elf, table + 64 * number) for number in range(count)]
    ((start, size, names),) = [(start, size, sections[link][1]) for kind, start, size, link in sections if kind == 2]
    symbols = struct.iter_unpack("<I2xH16x", elf[start : start + size])
    return {elf[names + name :].split(b"\0")[0] for name, section in symbols if name and not section}


@pytest.mark.parametrize(("name", "architecture"), [("neon", "aarch64"), ("generic", "x86_64")])
def test_no_library_is_called(name, architecture):
    target = baseline(name, f"{architecture}-unknown-linux-gnu")

    def calls(k):
        return undefined_symbols(jit.compile_object(k.source(), target))

    for dtype in DTYPES:  # A 16-bit float takes the code of a float32, unless LLVM finds the function exact.
        names = [name for name in names_for(dtype) if dtype not in (FLOAT16, BFLOAT16) or name not in APPROXIMATE]
        assert not calls(staged(target, dtype, names + DTYPES, target.lanes)), dtype
    k = Builder(target)
    x = k.pointer_parameter("float")
    x[0] = x[0].intrinsic("sin")
    assert calls(k) == {b"sinf"}  # The check does see a call.


def test_the_supported_dtypes_are_those_of_numpys_loops():
    for name in NAMES:
        ufunc = np.tanh if name == "erf" else getattr(np, name)
        loops = [[np.dtype(code) for code in loop.split("->")[0]] for loop in ufunc.types]
        for dtype in DTYPES:
            assert supports(name, dtype) == ([FLOAT16 if dtype == BFLOAT16 else dtype] * ufunc.nin in loops), name
    assert not supports("equal", STRING)
    with pytest.raises(TypeError, match="'sin' for int8"):
        apply("sin", INT8)
