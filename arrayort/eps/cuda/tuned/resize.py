"""Resize and Upsample of one axis or of two neighbours, in one pass."""

from collections.abc import Callable, Sequence
from math import ceil, prod
from typing import Any, NamedTuple

from arrayort.eps import DataLayout, Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import dense
from arrayort.eps.cuda.tuned.geometry import channels_first, in_layout, vector_size, word_size
from arrayort.eps.cuda.tuned.rules import Tuning, Unsuited, choice, shared_dtype, tunes
from arrayort.ops.checks.resize import ResizedAxis, check_enlarging, resized_axes
from arrayort.ops.resize import TIE_WIDTH


class _Mapping(NamedTuple):
    """Position i of the result lies at `(i + shift) * times / over - back + offset` in the input."""

    shift: float = 0
    times: float = 1
    over: float = 1
    back: float = 0
    offset: float = 0


def _half_pixel(r: ResizedAxis) -> _Mapping:
    return _Mapping(shift=0.5, over=r.scale, back=0.5)


_MAPPINGS: dict[str, Callable[[ResizedAxis], _Mapping]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda r: _half_pixel(r)._replace(offset=(r.old_size - r.new_size / r.scale) / 2),
    "pytorch_half_pixel": lambda r: _half_pixel(r) if r.new_size > 1 else _Mapping(),
    "align_corners": lambda r: _Mapping(times=r.old_size - 1, over=max(r.new_size - 1, 1)),
    "asymmetric": lambda r: _Mapping(over=r.scale),
    "tf_half_pixel_for_nn": lambda r: _Mapping(shift=0.5, over=r.scale),
}
# Two terms to add to a position, and whether it is then rounded up.
_ROUNDINGS = {
    "round_prefer_floor": (-0.5, -TIE_WIDTH, True),
    "round_prefer_ceil": (0.5, TIE_WIDTH, False),
    "floor": (0, 0, False),
    "ceil": (0, 0, True),
}
_UNCHANGED = (1, 1, *_Mapping())


@tunes("Resize", "Upsample", any_layout=True)
def resize(node: Node) -> Tuning:
    get, layout, only_enlarges = node.attributes.get, node.layout, node.op_type == "Upsample"
    is_early = only_enlarges or node.opset < 11  # These versions leave the sampling open.
    mode = choice(node, "mode", ("nearest", "linear") if is_early else ("nearest", "linear", "cubic"), "nearest")
    transformation = "asymmetric" if is_early else "half_pixel"
    mapping = _MAPPINGS[choice(node, "coordinate_transformation_mode", _MAPPINGS, transformation)]
    nearest_mode = choice(node, "nearest_mode", _ROUNDINGS, "round_prefer_floor")
    if mode != "nearest":
        shared_dtype(node, [0])

    def rounding(r: ResizedAxis) -> tuple[Any, ...]:
        return _ROUNDINGS[("ceil" if r.scale < 1 else "floor") if is_early else nearest_mode]

    def filter_(r: ResizedAxis) -> tuple[Any, ...]:
        radius, stretch = 1 if mode == "linear" else 2, max(1 / r.scale, 1) if get("antialias") else 1
        return radius, ceil(radius * stretch), stretch, get("cubic_coeff_a", -0.75), bool(get("exclude_outside"))

    def run(launch: Launcher, x: Any, *inputs: Any) -> Any:
        scales: Any
        scales, sizes = ((*inputs, get("scales"))[0], None) if is_early else (*inputs, None, None, None)[1:3]
        if only_enlarges:
            check_enlarging(scales)
        policy = get("keep_aspect_ratio_policy", "stretch")
        resized = resized_axes(channels_first(x.shape, layout), None, scales, sizes, get("axes"), policy)
        resized = _as_stored(resized, x.ndim, layout)
        first, last = resized[0].axis, resized[-1].axis + 1
        x, inner = dense(launch, x), prod(x.shape[last:])
        y = launch.empty((*x.shape[:first], *(r.new_size for r in resized), *x.shape[last:]), x.dtype)
        axes = [_UNCHANGED, *((r.new_size, r.old_size, *mapping(r)) for r in resized)][-2:]
        if mode == "nearest":
            word = word_size(inner * x.itemsize, x)
            kernel, count, inner = program("resize_nearest", BYTES=word), y.nbytes // word, inner * x.itemsize // word
            samplings = [_ROUNDINGS["floor"], *map(rounding, resized)]
        else:
            vector = vector_size(inner, x)
            kernel, count = program("resize", T=x.dtype, VECTOR=vector), y.size // vector
            samplings = [(1, 0, 1, 0, False), *map(filter_, resized)]
        launch.each(kernel, count, x, y, count, inner, *axes, *samplings[-2:])
        return y

    return Tuning("resize kernel", run)


def _as_stored(resized: Sequence[ResizedAxis], rank: int, layout: DataLayout) -> list[ResizedAxis]:
    """Numbered and ordered as in memory."""
    order = in_layout(tuple(range(rank)), layout)
    stored = sorted(r._replace(axis=order.index(r.axis)) for r in resized)
    if not stored or stored[-1].axis - stored[0].axis > 1:
        raise Unsuited
    return stored
