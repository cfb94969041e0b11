"""Operators that read or write at positions given by a tensor."""

from arrayort.array.dtypes import BOOL, INT64, accumulator, is_integer
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail, InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice, refusing_as
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.indices import addressed_shape, check_updates, elements_axis, gather_shape
from arrayort.ops.operands import along
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("Gather", since=1, light=True, traits=Trait.STAYS_SMALL | Trait.SELECTS)
def gather(xp: ArrayModule, data: Array, indices: Array, *, axis: int = 0) -> Array:
    axis, shape = gather_shape(data.shape, indices.shape, axis)
    check_size(shape, data.dtype.itemsize)
    xp.check_indices(indices, data.shape[axis])
    # `take` would first copy all of a strided input. The ellipsis keeps a single string an array.
    return data[(slice(None),) * axis + (indices, ...)]


@op("GatherElements", since=11, light=True, traits=Trait.SELECTS)
def gather_elements(xp: ArrayModule, data: Array, indices: Array, *, axis: int = 0) -> Array:
    elements_axis(data.shape, indices.shape, axis)
    with refusing_as(Fail):  # Only an index out of range is left to refuse.
        return data[_element_index(xp, data.shape, indices, axis)]


@op("GatherND", since=11, traits=Trait.SELECTS)
def gather_nd(xp: ArrayModule, data: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    shape = addressed_shape(data.shape, indices.shape, batch_dims)
    check_size(shape, data.dtype.itemsize)
    return data[None][_tuple_index(xp, data.shape, indices, batch_dims)].reshape(shape)


@op("Scatter", since=9)
@op("ScatterElements", since=11)
def scatter_elements(
    xp: ArrayModule, data: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    check_updates(updates.shape, indices.shape)
    return _scattered(xp, data, _element_index(xp, data.shape, indices, axis), updates, reduction)


@op("ScatterND", since=11)
def scatter_nd(xp: ArrayModule, data: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    check_updates(updates.shape, addressed_shape(data.shape, indices.shape))
    index = _tuple_index(xp, data.shape, indices, batch_dims=0)
    return _scattered(xp, data[None], index, updates[None], reduction).reshape(data.shape)


@op("NonZero", since=9)
def non_zero(xp: ArrayModule, x: Array) -> Array:
    if x.ndim == 0:
        return xp.empty((0, x.reshape(1).nonzero()[0].size), dtype=INT64)
    # Finding the true elements of a boolean vector, and dividing, is several times faster than `x.nonzero()`.
    (rest,) = x.astype(bool, copy=False).reshape(-1).nonzero()
    positions = xp.empty((x.ndim, rest.size), dtype=INT64)
    for axis in range(x.ndim - 1, 0, -1):
        outer = rest // x.shape[axis]
        positions[axis], rest = rest - outer * x.shape[axis], outer
    positions[0] = rest
    return positions


@op("Compress", since=9, traits=Trait.SELECTS)
def compress(xp: ArrayModule, x: Array, condition: Array, *, axis: int | None = None) -> Array:
    if condition.ndim != 1:
        raise InvalidArgument(f"condition must have rank 1, but has shape {list(condition.shape)}")
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = checked_axis(axis, x.ndim)
    return x.take(condition[: x.shape[axis]].nonzero()[0], axis)


def _element_index(xp: ArrayModule, data: Shape, indices: Array, axis: int) -> tuple[Array, ...]:
    """Each index stands for its own position on the other axes."""
    axis = elements_axis(data, indices.shape, axis)
    xp.check_indices(indices, data[axis])
    return tuple(
        indices if other == axis else along(xp.arange(size), other, indices.ndim)
        for other, size in enumerate(indices.shape)
    )


def _tuple_index(xp: ArrayModule, data: Shape, indices: Array, batch_dims: int) -> tuple[Array, ...]:
    """An index into `data[None]` whose result also has an extra first axis.

    That axis gives even a single tuple, or tuples of no indices, an array to index with.
    """
    columns = [indices[..., column] for column in range(indices.shape[-1])]
    for column, size in zip(columns, data[batch_dims:], strict=False):
        xp.check_indices(column, size)
    batches = [along(xp.arange(data[axis]), axis, indices.ndim - 1) for axis in range(batch_dims)]
    return xp.zeros((1, *indices.shape[:-1]), dtype=INT64), *batches, *columns


def _scattered(xp: ArrayModule, data: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    check_choice("reduction", reduction, ("none", "add", "mul", "max", "min", "mean"))
    if reduction == "none":
        y = data.copy()
        y[index] = updates
        return y
    if reduction == "mean":
        return _scattered_mean(xp, data, index, updates)
    y = data.astype(accumulator(data.dtype))
    xp.scatter_reduce(y, index, updates.astype(y.dtype, copy=False), reduction)
    return y.astype(data.dtype, copy=False)


def _scattered_mean(xp: ArrayModule, data: Array, index: tuple[Array, ...], updates: Array) -> Array:
    if data.dtype == BOOL or data.dtype.hasobject:
        raise InvalidArgument(f"reduction 'mean' needs numbers, not {data.dtype}")

    def total(start: Array, terms: Array) -> Array:
        return _scattered(xp, start, index, terms, "add")

    counts = total(xp.full(data.shape, 1, dtype=INT64), xp.full(updates.shape, 1, dtype=INT64))
    if not is_integer(data.dtype):
        wide = accumulator(data.dtype)
        return (total(data.astype(wide), updates.astype(wide)) / counts.astype(wide)).astype(data.dtype)
    # Quotients and remainders are summed apart, as the plain sum of integers may overflow where their mean does not.
    wide = data.dtype if data.dtype.itemsize == INT64.itemsize else INT64
    start, terms, counts = data.astype(wide), updates.astype(wide), counts.astype(wide)
    quotients = total(start // counts, terms // counts[index])
    return (quotients + total(start % counts, terms % counts[index]) // counts).astype(data.dtype)
