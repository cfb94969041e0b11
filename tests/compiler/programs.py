"""Random programs of the compiler's primitives. Their values stay small and whole, so every result is exact."""

import operator

import numpy as np
from ml_dtypes import bfloat16

from arrayort.array.host import HOST
from arrayort.compiler.blueprint import Script
from arrayort.compiler.operations import Argument, Group, Operation
from arrayort.compiler.region import Region
from arrayort.compiler.reporting import Note
from arrayort.eps.cpu.native import NativeCompiler
from arrayort.eps.cpu.options import CpuOptions
from arrayort.ops.ranking import best_positions

DTYPES = [
    *[np.float32] * 5,
    *(
        np.float64,
        np.float16,
        bfloat16,
        np.int64,
        np.int32,
        np.int16,
        np.int8,
        np.uint8,
        np.uint32,
        np.uint64,
        np.bool_,
    ),
]
MOST_ELEMENTS = 300_000


def compiled(function, arrays, result_count, threads=2):
    """Runs `function(xp, *arrays)` as one group, with no way to fall back to NumPy."""
    compiler, inputs = NativeCompiler(threads, CpuOptions.parsed({})), range(1, 1 + len(arrays))
    outputs = range(inputs.stop, inputs.stop + result_count)
    operation = Operation(0, function, list(map(Argument, inputs)), outputs, "program", Note(""))
    group = Group([operation], outputs, outputs[:1], compiler.number)
    return Region(Script([group], inputs, outputs), compiler)(*arrays)


def is_float(x):
    return x.dtype.kind in "fV"


def choice(rng, options):
    return options[rng.integers(len(options))]


def random_array(rng, shape, dtype):
    x = np.asarray(rng.integers(0 if np.dtype(dtype).kind in "ub" else -4, 5, shape)).astype(dtype)
    if is_float(x) and x.size and rng.random() < 0.3:
        x.flat[rng.integers(x.size, size=3)] = [np.nan, np.inf, -np.inf]
    return x


def random_shape(rng):
    """Some are empty, most are small, and some are large enough for the tuned forms of each kernel."""
    rank, elements = rng.integers(0, 5), choice(rng, [12, 200, 9000, 9000, 150_000])
    shares = rng.dirichlet([0.7] * rank) if rank else []
    return tuple(0 if rng.random() < 0.02 else int(elements**share + rng.random()) for share in shares)


# Each step looks at the arrays so far and gives a function of (xp, x), or None if it does not suit `x`.


def unary(rng, x, values, feed):
    if x.dtype == bool:
        return lambda xp, x, values: ~x
    name = choice(rng, ["abs", "sign", "floor", "isnan", "rint"] if is_float(x) else ["abs", "sign"])
    return lambda xp, x, values: getattr(xp, name)(x)


def binary(rng, x, values, feed):
    alike = [at for at, y in enumerate(values) if y.dtype == x.dtype and y.shape == x.shape]
    broadcast = [size if rng.random() < 0.6 else 1 for size in x.shape[rng.integers(x.ndim + 1) :]]
    at = choice(rng, alike) if rng.random() < 0.5 else feed(random_array(rng, broadcast, x.dtype))
    if x.dtype == bool:
        function = choice(rng, [operator.and_, operator.or_, operator.xor])
        return lambda xp, x, values: function(x, values[at])
    return choice(
        rng,
        [
            lambda xp, x, values: bounded(xp, x + values[at]),
            lambda xp, x, values: bounded(xp, x * values[at]),
            lambda xp, x, values: xp.maximum(x, values[at]),
            lambda xp, x, values: x <= values[at],
            lambda xp, x, values: xp.where(x > 1, values[at], x),
        ],
    )


def bounded(xp, x):
    low, high = (xp.asarray(bound, x.dtype) for bound in (0 if x.dtype.kind == "u" else -9, 9))
    return xp.minimum(xp.maximum(x, low), high)


def cast(rng, x, values, feed):
    dtype = np.dtype(choice(rng, DTYPES))
    if dtype.kind in "iu" and x.dtype != bool:
        return lambda xp, x, values: xp.where(x > 0, bounded(xp, x), xp.zeros((), x.dtype)).astype(dtype)
    return lambda xp, x, values: x.astype(dtype)


def transpose(rng, x, values, feed):
    order = rng.permutation(x.ndim).tolist()
    return lambda xp, x, values: x.transpose(order)


def reshape(rng, x, values, feed):
    at, factor = rng.integers(x.ndim + 1), choice(rng, [1, 2, 3, 4])
    rest = int(np.prod(x.shape[at:]))
    shape = (*x.shape[:at], rest // factor, factor) if rest % factor == 0 else (*x.shape[:at], rest)
    return lambda xp, x, values: x.reshape(shape)


def slices(rng, shape):
    def part(size):
        step = choice(rng, [1, 1, 1, -1, 2, 3, 4, 7, -2])
        return (
            slice(None)
            if rng.random() < 0.4
            else slice(int(rng.integers(size // 4 + 1)) if step > 0 else None, None, step)
        )

    return (*map(part, shape), ...)


def sliced(rng, x, values, feed):
    index = slices(rng, x.shape)
    return lambda xp, x, values: x[index]


def expand(rng, x, values, feed):
    at, count = int(rng.integers(x.ndim + 1)), int(choice(rng, [2, 3, 20]))
    shape = (*x.shape[:at], count, *x.shape[at:])
    return lambda xp, x, values: xp.broadcast_to(x[(slice(None),) * at + (None,)], shape)


def positions(rng, x, values, feed):
    axis, bound = int(rng.integers(x.ndim)), int(rng.integers(1, 30))
    return lambda xp, x, values: xp.where(
        (xp.arange(x.shape[axis]) % bound > 1).reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis)),
        x,
        xp.zeros((), x.dtype),
    )


def reduction(rng, x, values, feed):
    axes, keepdims = tuple(np.flatnonzero(rng.random(x.ndim) < 0.5).tolist()) or (0,), bool(rng.integers(2))
    method = choice(rng, ["sum", "sum", "max", "min", "argmax", "argmin"])
    if method == "sum":
        return (
            None
            if x.itemsize == 2 and is_float(x)
            else lambda xp, x, values: bounded(xp, x.sum(axes, keepdims=keepdims))
        )
    over = axes[0] if method.startswith("arg") else axes
    return (lambda xp, x, values: getattr(widened(x), method)(over, keepdims=keepdims)) if x.size else None


def widened(x):
    """NumPy's own searches do not put bfloat16's NaN first."""
    return x.astype(np.float32) if x.dtype == bfloat16 else x


def scan(rng, x, values, feed):
    axis = int(rng.integers(x.ndim))
    return None if x.itemsize == 2 and is_float(x) else lambda xp, x, values: bounded(xp, x.cumsum(axis))


def selection(rng, x, values, feed):
    axis, largest = int(rng.integers(x.ndim)), bool(rng.integers(2))
    count = int(x.shape[axis] ** rng.random() + 0.5)
    return lambda xp, x, values: best_positions(xp, x, min(count, x.shape[axis]), axis, largest)


def index_along(rng, x, feed):
    """An axis, and a function that gives an index into it: of whole slices, or of single elements."""
    axis, dtype = int(rng.integers(x.ndim)), choice(rng, [np.int32, np.int64])
    size = x.shape[axis]
    if rng.random() < 0.5:
        at = feed(rng.integers(-size, size, int(rng.integers(1, 2 * size + 1))).astype(dtype))
        return lambda xp, values: (slice(None),) * axis + (values[at],)
    at = feed(rng.integers(-size, size, x.shape).astype(dtype))
    lines = [(size, (-1, *[1] * (x.ndim - 1 - other))) for other, size in enumerate(x.shape)]
    return lambda xp, values: tuple(
        values[at] if other == axis else xp.arange(size).reshape(shape) for other, (size, shape) in enumerate(lines)
    )


def gather(rng, x, values, feed):
    if not x.size:
        return None
    index = index_along(rng, x, feed)
    return lambda xp, x, values: x[index(xp, values)]


def scatter(rng, x, values, feed):
    if not x.size or x.dtype == bool or (x.itemsize == 2 and is_float(x)):
        return None
    index, how = index_along(rng, x, feed), choice(rng, ["none", "add", "max", "min"])
    at = feed(random_array(rng, x[index(HOST, values)].shape, x.dtype))

    def step(xp, x, values):
        y = x.copy()
        if how == "none":
            y[index(xp, values)] = values[at]
        else:
            places = index(xp, values)
            whole = [xp.arange(n).reshape(-1, *[1] * (len(places) - 1 - axis)) for axis, n in enumerate(x.shape)]
            xp.scatter_reduce(
                y, tuple(w if isinstance(p, slice) else p for w, p in zip(whole, places, strict=False)), values[at], how
            )
        return bounded(xp, y)

    return step


def write(rng, x, values, feed):
    index, flips = slices(rng, x.shape), bool(rng.integers(2))

    def step(xp, x, values):
        y = x.copy()
        before = xp.maximum(y, y)
        y[index] = xp.flip(y[index]) if flips else xp.zeros((), x.dtype)
        part = y[index]
        y[index] = xp.maximum(part, before[index])
        return xp.concatenate([y, xp.minimum(before, y)], -1)

    return step


def product(rng, x, values, feed):
    if x.dtype not in (np.float32, np.int32, np.int64):
        return None
    at = feed(random_array(rng, (x.shape[-1], int(choice(rng, [1, 2, 5, 40]))), x.dtype))
    return lambda xp, x, values: bounded(xp, xp.matmul(x, values[at]))


ANY_RANK = [unary, binary, binary, binary, cast, transpose, transpose, reshape, sliced, expand]
WITH_AXES = [positions, reduction, reduction, reduction, scan, selection, gather, gather, scatter, write, product]


def random_program(rng, length=7):
    """A function of `(xp, *feeds)`, the feeds, and what it gives on NumPy."""
    values, steps, fed = [], [], []

    def feed(array):
        fed.append(len(values))
        values.append(array)
        steps.append(None)
        return fed[-1]

    latest = feed(random_array(rng, random_shape(rng), choice(rng, DTYPES)))
    for _ in range(length):
        source = latest if rng.random() < 0.8 else int(rng.integers(len(values)))
        x = values[source]
        step = choice(rng, ANY_RANK + WITH_AXES * bool(x.ndim))(rng, x, values, feed)
        if step is not None and x.size <= MOST_ELEMENTS and x.ndim < 6:
            result = np.asarray(step(HOST, x, values))
            if not is_float(result) and result.size and np.abs(result).max() > 9:
                step = lambda xp, x, values, inner=step: inner(xp, x, values) % 7  # noqa: E731
                result = np.asarray(result % 7)
            latest = len(values)
            values.append(result)
            steps.append((step, source))
    wanted = [latest, int(rng.integers(len(values)))]

    def program(xp, *feeds):
        arrays = [None] * len(steps)
        for at, array in zip(fed, feeds, strict=True):
            arrays[at] = array
        for at, entry in enumerate(steps):
            if entry is not None:
                arrays[at] = xp.asarray(entry[0](xp, arrays[entry[1]], arrays))
        return [arrays[at] for at in wanted]

    return program, [values[at] for at in fed], [values[at] for at in wanted]
