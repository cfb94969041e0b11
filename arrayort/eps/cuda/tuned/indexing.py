"""Gather and ScatterND."""

from math import prod
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT_TYPES, INT32, INT64, INTEGER_TYPES, accumulator
from arrayort.eps import Node
from arrayort.eps.cuda.faults import refuse_index
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import copy, dense
from arrayort.eps.cuda.tuned.geometry import MOST_AXES, word_size
from arrayort.eps.cuda.tuned.rules import Tuning, Unsuited, choice, shared_dtype, tunes
from arrayort.ops.checks.indices import addressed_shape, check_updates, gather_shape

_REDUCTIONS = ("add", "mul", "max", "min")  # As in scatter_reduce.cu.
_ATOMIC_TYPES = FLOAT_TYPES | {dtype for dtype in INTEGER_TYPES if dtype.itemsize >= 4}


@tunes("Gather")
def gather(node: Node) -> Tuning:
    index_type, given_axis = shared_dtype(node, [1], (INT32, INT64)), node.attributes.get("axis", 0)

    def run(launch: Launcher, data: Any, indices: Any) -> Any:
        axis, shape = gather_shape(data.shape, indices.shape, given_axis)
        # To pick a little from a large view, it is quicker not to copy the view first.
        if 0 in shape or (not data.flags.c_contiguous and data.size > 16 * prod(shape)):
            raise Unsuited
        data, indices, y = dense(launch, data), dense(launch, indices), launch.empty(shape, data.dtype)
        inner = prod(data.shape[axis + 1 :]) * data.itemsize
        word = word_size(inner, data)
        scalars = y.nbytes // word, data.shape[axis], indices.size, inner // word
        kernel = program("gather", Index=index_type, BYTES=word)
        launch.each(kernel, y.nbytes // word, data, indices, y, *launch.faults, *scalars)
        return y

    return Tuning("gather kernel", run, [refuse_index])


@tunes("ScatterND")
def scatter_nd(node: Node) -> Tuning:
    shared_dtype(node, [1], [INT64])
    reduction = choice(node, "reduction", ("none", *_REDUCTIONS), "none")
    if reduction != "none":
        shared_dtype(node, (0, 2), _ATOMIC_TYPES)

    def run(launch: Launcher, data: Any, indices: Any, updates: Any) -> Any:
        check_updates(updates.shape, addressed_shape(data.shape, indices.shape))
        length, dtype = indices.shape[-1], data.dtype
        if length > MOST_AXES or updates.size == 0:
            raise Unsuited
        indices, updates, inner = dense(launch, indices), dense(launch, updates), prod(data.shape[length:])
        y = copy(launch, data, launch.empty(data.shape, dtype))
        if reduction == "none":
            word = word_size(inner * data.itemsize, updates)
            count, tuples = updates.nbytes // word, (length, data.shape[:length], inner * data.itemsize // word)
            launch.each(program("scatter", BYTES=word), count, indices, updates, y, *launch.faults, count, tuples)
            return y
        y = y.astype(accumulator(dtype), copy=False)
        kernel = program("scatter_reduce", T=dtype, Total=y.dtype, Bits=np.dtype(f"u{y.itemsize}"))
        scalars = updates.size, (length, data.shape[:length], inner), _REDUCTIONS.index(reduction)
        launch.each(kernel, updates.size, indices, updates, y, *launch.faults, *scalars)
        return y.astype(dtype, copy=False)

    return Tuning("scatter kernel", run, [refuse_index])
