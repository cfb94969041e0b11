"""Generators for the operators that move values without computing on them."""

from math import prod

import numpy as np
from onnx import numpy_helper

from tests.ops.generated.draws import as_dtype, call, generates

# These choose or make values, so a conversion of their inputs does more than convert their results.
COMPUTING = {"EyeLike", "Range", "Unique"}


@generates("Reshape")
def reshape(d):
    x = d.tensor()
    shape = d.sample([*x.shape, 1], x.ndim + 1) if x.size else list(x.shape)
    if x.size:
        shape[d.randrange(len(shape))] = -1
    return call(x, shape, allowzero=d.flag())


@generates("Flatten Shape")
def flatten(d):
    x = d.tensor(1)
    return call(x, axis=d.axis(x.ndim), start=d.maybe(d.randint(-5, 5)), end=d.maybe(d.randint(-5, 5)))


@generates("Squeeze Unsqueeze")
def squeeze(d):
    x = d.tensor(most=2)
    axes = d.axes(x.ndim + 2, least=2)[:2]
    return call(np.expand_dims(x, axes), axes=d.maybe(axes)) if d.schema.name == "Squeeze" else call(x, axes=axes)


@generates("Transpose")
def transpose(d):
    x = d.tensor()
    return call(x, perm=d.maybe(d.sample(range(x.ndim), x.ndim)))


@generates("Slice")
def slice_(d):
    x = d.tensor(1)
    axes = d.axes(x.ndim)
    steps = [d.choice([-2, -1, 1, 1, 3]) for _ in axes]
    return call(x, starts=d.each(len(axes), -5, 5), ends=d.each(len(axes), -6, 6), axes=axes, steps=d.maybe(steps))


@generates("Split")
def split(d):
    shape, sizes = d.shape(1), d.each(d.randint(1, 3), 0, 3)
    axis = d.axis(len(shape))
    if d.flag():
        shape[axis] = sum(sizes)
        return call(d.values(*shape), axis=axis, split=sizes, outputs=len(sizes))
    shape[axis] = 3 * len(sizes) - (d.has("num_outputs") and d.flag())
    return call(d.values(*shape), axis=axis, num_outputs=len(sizes), outputs=len(sizes))


@generates("Concat")
def concat(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    at = axis % len(shape)
    return call(*(d.values(*shape[:at], n, *shape[at + 1 :]) for n in d.each(d.randint(1, 3), 0, 3)), axis=axis)


@generates("Expand")
def expand(d):
    shape = d.shape(empty=False)
    return call(d.values(*d.stretching_to(shape)), d.stretching_to(shape))


@generates("Tile")
def tile(d):
    x = d.tensor(1)
    return call(x, [d.choice([0, 1, 1, 2, 2, 3]) for _ in x.shape])


@generates("Pad")
def pad(d):
    mode = d.one_of("constant edge reflect" + (" wrap" if d.opset >= 19 else ""))
    x = d.tensor(1) if mode == "constant" else d.values(*d.each(d.randint(1, 3), 3, 5))
    axes = d.maybe(d.axes(x.ndim)) if d.has("axes") else None
    pads = d.each(2 * len(axes or x.shape), -(mode == "constant" and min(x.shape) > 2), 2)
    return call(x, pads=pads, axes=axes, mode=mode, value=d.maybe(2.0), constant_value=d.maybe(2.0))


@generates("CenterCropPad")
def center_crop_pad(d):
    x = d.tensor(1, empty=False)
    axes = d.axes(x.ndim)
    return call(x, d.each(len(axes), 1, 6), axes=axes)


@generates("Gather")
def gather(d):
    x = d.tensor(1, empty=False)
    axis = d.axis(x.ndim)
    return call(x, d.indices(x.shape[axis], *d.shape(0, 2)), axis=axis)


def reduction_of(d):
    """Reductions are arithmetic, so they are drawn for the types that have it."""
    has_arithmetic = d.dtype() in (np.float32, np.float64, np.int32, np.int64)
    return d.one_of("none add mul" + (" max min" if d.opset >= 18 else "")) if has_arithmetic else None


@generates("GatherElements Scatter ScatterElements")
def elements(d):
    x = d.tensor(1, empty=False)
    axis = d.axis(x.ndim)
    indices = d.values(*x.shape).argsort(axis)[tuple(slice(d.randint(1, size)) for size in x.shape)]
    indices -= x.shape[axis] * (d.opset >= 11 and d.flag())
    return call(x, indices, updates=d.values(*indices.shape), axis=axis, reduction=reduction_of(d))


@generates("GatherND ScatterND")
def tuples(d):
    x = d.tensor(1, empty=False)
    batch = d.randrange(x.ndim) if d.has("batch_dims") else 0
    addressed = x.shape[batch : d.randint(batch + 1, x.ndim)]
    distinct = d.sample(range(prod(addressed)), d.randint(1, prod(addressed)))
    rows = np.stack(np.unravel_index(distinct, addressed), -1) - np.array(addressed) * d.flag()
    updates = d.values(len(rows), *x.shape[len(addressed) :])
    indices = np.broadcast_to(rows, x.shape[:batch] + rows.shape)
    return call(x, indices, updates=updates, batch_dims=batch, reduction=reduction_of(d))


@generates("TensorScatter")
def tensor_scatter(d):
    return call(d.values(2, 4, 3), d.values(2, 2, 3), d.maybe(d.each(2, 0, 2)), mode=d.one_of("linear circular"))


@generates("Compress")
def compress(d):
    x = d.tensor(1)
    axis = d.maybe(d.axis(x.ndim))
    return call(x, d.values(d.randint(0, x.size if axis is None else x.shape[axis])), axis=axis)


@generates("NonZero")
def non_zero(d):
    return call(np.floor(d.tensor(1, low=0, high=2)))


@generates("Unique")
def unique(d):
    x = np.floor(d.tensor(1, 2, empty=False, low=1, high=3))
    return call(x, axis=d.maybe(d.axis(x.ndim)), sorted=d.flag(), outputs=4)


@generates("Trilu")
def trilu(d):
    return call(d.tensor(2), k=d.maybe(d.randint(-4, 4)), upper=d.flag())


@generates("EyeLike")
def eye_like(d):
    return call(d.tensor(2, 2), k=d.randint(-4, 4), dtype=d.choice([1, 7, 11]))


@generates("ReverseSequence")
def reverse_sequence(d):
    x, batch = d.tensor(2, empty=False), d.flag()
    return call(x, d.each(x.shape[batch], 1, x.shape[1 - batch]), batch_axis=batch, time_axis=1 - batch)


@generates("DepthToSpace SpaceToDepth")
def blocks(d):
    size = d.randint(1, 3)
    x = d.values(d.randint(1, 2), size**2, size, 2 * size)
    return call(x, blocksize=size, mode=d.one_of("DCR CRD"))


@generates("OneHot")
def one_hot(d):
    indices = d.indices(5, *d.shape(1, 3))
    return call(indices, 4, d.values(2), axis=d.axis(indices.ndim + 1))


@generates("ConstantOfShape")
def constant_of_shape(d):
    return call(d.shape(), value=numpy_helper.from_array(as_dtype(d.values(1), d.dtypes["T2"])))


@generates("Range")
def range_(d):
    return call(d.values(), d.values(), d.choice([-2, -1, 1, 3]))
