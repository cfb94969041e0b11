"""Operators that only move values: Concat, Tile, Pad, and the views whose readers need them contiguous."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from arrayort.eps import Kind, Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import copy, dense
from arrayort.eps.cuda.tuned.geometry import MOST_AXES, word_size
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, Unsuited, choice, tunes
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.concat import concat_shape
from arrayort.ops.checks.pads import pad_widths
from arrayort.ops.checks.rearrangement import tile_plan
from arrayort.ops.checks.views import reshaped

_COPY = "strided copy kernel"
_READING_STRIDES = ("Concat", "DotProductAttention", "Gemm", "MatMul")
_PAD_MODES = ("constant", "reflect", "edge", "wrap")  # As in pad.cu.


def _reads_in_place(user: Node, view: Node) -> bool:
    if user.definition.kind is Kind.ELEMENTWISE:
        # Otherwise neighbouring threads would read far apart.
        order = view.attributes.get("perm", ())
        return view.op_type != "Transpose" or (bool(order) and order[-1] == len(order) - 1)
    return user.definition.kind in (Kind.VIEW, Kind.SHAPE) or user.op_type in _READING_STRIDES


@tunes("Slice", "Split", "Transpose")
def copied_view(node: Node) -> Tuning:
    copied = [not all(_reads_in_place(user, node) for user in value.users) or not value.users for value in node.outputs]
    if not any(copied):
        raise Declined("it stays a view, which the nodes after it read in place")
    definition = node.definition.with_attributes(node.attributes, len(copied))

    def run(launch: Launcher, *inputs: Any) -> tuple[Any, ...]:
        result = definition(launch.gpu.xp, *inputs)
        views = result if isinstance(result, tuple) else (result,)
        return tuple(dense(launch, x) if is_copied else x for x, is_copied in zip(views, copied, strict=True))

    return Tuning(_COPY, run)


@lru_cache(maxsize=1024)
def _can_view(shape: Shape, strides: Shape, new_shape: Shape) -> bool:
    outline = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides)  # Never read.
    try:
        outline.reshape(new_shape, copy=False)
    except ValueError:
        return False
    return True


@tunes("Reshape")
def reshape(node: Node) -> Tuning:
    source, allows_zero = node.present_inputs[0].producer, bool(node.attributes.get("allowzero"))
    if source is None or source.op_type not in ("Expand", "Slice", "Split", "Transpose"):
        raise Declined("it stays a view")

    def run(launch: Launcher, x: Any, requested: list[int]) -> Any:
        shape = reshaped(x.shape, requested, allows_zero)
        return (x if _can_view(x.shape, x.strides, shape) else dense(launch, x)).reshape(shape)

    return Tuning(_COPY, run)


@tunes("Concat")
def concat(node: Node) -> Tuning:
    given_axis = node.attributes["axis"]

    def run(launch: Launcher, *parts: Any) -> Any:
        axis, shape = concat_shape([part.shape for part in parts], given_axis)
        y, before, start = launch.empty(shape, parts[0].dtype), (slice(None),) * axis, 0
        for part in parts:
            copy(launch, part, y[(*before, slice(start, start + part.shape[axis]))])
            start += part.shape[axis]
        return y

    return Tuning(_COPY, run)


@tunes("Tile")
def tile(node: Node) -> Tuning:
    def run(launch: Launcher, x: Any, repeats: list[int]) -> Any:
        plan = tile_plan(x.shape, repeats)
        y = launch.empty(plan.shape, x.dtype)
        copy(launch, dense(launch, x).reshape(plan.source), y.reshape(plan.stretched))
        return y

    return Tuning(_COPY, run)


@tunes("Pad")
def pad(node: Node) -> Tuning:
    mode = choice(node, "mode", _PAD_MODES, "constant")
    early_pads, early_value = node.attributes.get("pads"), node.attributes.get("value")  # Before opset 11.

    def run(launch: Launcher, x: Any, pads: Any = early_pads, value: Any = early_value, axes: Any = None) -> Any:
        begins, ends = pad_widths(x.shape, pads, axes, mode)
        shape = tuple(map(sum, zip(begins, x.shape, ends, strict=True)))
        rank = max((axis + 1 for axis in range(x.ndim) if begins[axis] or ends[axis]), default=0)
        if not 0 < rank < MOST_AXES or 0 in shape:
            raise Unsuited
        is_given = mode == "constant" and value is not None
        with np.errstate(all="ignore"):
            fill = np.full(8, scalar("constant_value", value) if is_given else 0, x.dtype).view(np.uint64)[0].item()
        x, y = dense(launch, x), launch.empty(shape, x.dtype)
        inner = prod(shape[rank:]) * x.itemsize  # The bytes of the axes that stay whole.
        word = word_size(inner, x)
        if mode != "constant":  # Negative widths crop first, and the rest is what repeats.
            x = x[tuple(slice(max(-b, 0), size + min(e, 0)) for b, size, e in zip(begins, x.shape, ends, strict=True))]
            begins = tuple(max(begin, 0) for begin in begins)
        columns = [
            *zip(shape[:rank], x.strides, begins, x.shape, strict=False),
            (inner // word, word, 0, inner // word),
        ]
        sizes, strides, *margins = zip(*reversed(columns), strict=True)
        scalars = y.nbytes // word, (len(sizes), sizes), strides, tuple(margins), _PAD_MODES.index(mode), fill
        launch.each(program("pad", BYTES=word), y.nbytes // word, x, y, *scalars)
        return y

    return Tuning("pad kernel", run)
