"""The launches of the compiler's six primitives. Each kernel is a file in kernels/, around generated formulas."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32, FLOAT64, INT64
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula, no_epilogue, reading
from arrayort.compiler.recorder import Fold, Refusal
from arrayort.compiler.symbols import least
from arrayort.compiler.tensor import Tensor, common_order
from arrayort.eps.cuda.geometry import THREADS, WARP, WIDEST, Divisor, ceil_div, power_of_two
from arrayort.eps.cuda.walks import Axis, Walk, by_line, in_turn, merged, walk

if TYPE_CHECKING:
    from arrayort.eps.cuda.recorder import CudaRecorder

_FOLDS = ("add", "multiply", "maximum", "minimum", "argmax", "argmin")  # As in teams.cuh.
_SHORTEST_SHARE, _LONGEST_SHARE = 8, 256  # Of a line, for one thread. The second also keeps long sums accurate.
_MANY_LINES = 1 << 14  # Enough to fill a GPU with one thread for each.
_MERGED_RUNS = 32


def map_into(out: Tensor, formula: Formula) -> None:
    if not out.size:
        return
    line, *lines = merged(formula, out, out.memory_order)
    vector = 8 if all(x.dtype.itemsize * 8 <= WIDEST for x in (out, *formula.inputs)) else 4
    y = Walk(formula, out, {"line": [line], "lines": lines or [Axis(1, line.strides)]})
    packs = ceil_div(line.size, vector)
    count = prod([axis.size for axis in lines]) * packs
    out.recorder.each("map", count, {"VECTOR": vector}, y=y, packs=Divisor(packs), width=line.size)


def scatter(recorder: CudaRecorder, formula: Formula) -> None:
    recorder.each("scatter", prod(formula.shape), {}, x=in_turn(formula))


def check(recorder: CudaRecorder, formula: Formula, refusal: Refusal) -> None:
    recorder.each("check", prod(formula.shape), {}, refusal=refusal, x=in_turn(formula))


def _is_dense(formula: Formula, order: list[int], axes: Shape) -> bool:
    """Whether neighbours in memory lie along `axes`."""
    return next((axis in axes for axis in reversed(order) if formula.shape[axis] != 1), True)


def reduce(
    recorder: CudaRecorder,
    fold: Fold,
    formula: Formula,
    axes: Shape,
    epilogue: Formula,
    positions: Tensor | None = None,
) -> Tensor:
    """`positions` is for the second launch of a search in parts: where the first found each element."""
    order, is_search = common_order(len(formula.shape), formula.inputs), fold.startswith("arg")
    kept, over = ([axis for axis in order if (axis in axes) == is_reduced] for is_reduced in (False, True))
    out = recorder.empty(epilogue.shape, epilogue.dtype, order)
    lines, length, is_dense = out.size, prod([formula.shape[axis] for axis in over]), _is_dense(formula, order, axes)
    if not lines:
        return out
    # Across lines, a warp needs its lanes for neighbouring lines.
    most = THREADS if is_dense else THREADS // power_of_two(lines, WARP)
    team, result_type = power_of_two(length // _SHORTEST_SHARE, most), INT64 if is_search else formula.dtype
    part_length = team * _LONGEST_SHARE
    parts, extremes = ceil_div(length, part_length), None
    if parts == 1:
        y = walk(epilogue, out, all=kept)
    else:
        shape = list(epilogue.shape)
        shape[over[0]], parts_first = parts, [*over, *kept]
        partials = recorder.empty(tuple(shape), result_type, parts_first)
        extremes = recorder.empty(partials.shape, formula.dtype, parts_first) if is_search else None
        y = walk(no_epilogue(partials.shape, result_type), partials, all=parts_first)
    variant: dict[str, DType | int] = {"T": formula.dtype, "Result": result_type, "FOLD": _FOLDS.index(fold)}
    recorder.launch(
        *("reduce", ceil_div(lines * parts * team, THREADS), (THREADS, 1), variant | {"THREADS": THREADS}),
        x=walk(formula, lines=kept, line=over),
        y=y,
        extremes=extremes,
        positions=positions,
        lines=Divisor(lines),
        length=length,
        parts=parts,
        part_length=part_length,
        team=team,
        is_dense=is_dense,
    )
    if parts == 1:
        return out
    return reduce(recorder, fold, reading(extremes or partials), axes, epilogue, extremes and partials)


def scan(recorder: CudaRecorder, fold: Fold, formula: Formula, axis: int) -> Tensor:
    order, length = common_order(len(formula.shape), formula.inputs), formula.shape[axis]
    out = recorder.empty(formula.shape, formula.dtype, order)
    if not out.size:
        return out
    lines, is_dense = out.size // length, _is_dense(formula, order, (axis,))
    team = power_of_two(length if is_dense else least(length, _MANY_LINES // lines), THREADS)
    total = FLOAT64 if (fold, out.dtype) == ("add", FLOAT32) else out.dtype
    variant: dict[str, DType | int] = {"T": out.dtype, "Total": total, "FOLD": _FOLDS.index(fold), "THREADS": THREADS}
    x, blocks = walk(formula, out, lines=[a for a in order if a != axis], line=[axis]), ceil_div(lines * team, THREADS)
    recorder.launch(
        "scan", blocks, (THREADS, 1), variant, x=x, lines=lines, length=length, team=team, is_dense=is_dense
    )
    return out


def select(x: Tensor, count: int, largest: bool) -> Tensor:
    """A merge sort that keeps only the best `count` of each run."""
    recorder, (*lead, length) = x.recorder, x.shape
    if not (x.size and count):
        return recorder.empty((*lead, count), INT64)
    runs, span, variant = None, 1, {"T": x.dtype, "WAYS": _MERGED_RUNS}
    while runs is None or span < length:
        run_count, kept, wanted = ceil_div(length, span), least(span, count), least(span * _MERGED_RUNS, count)
        y = recorder.empty((*lead, ceil_div(run_count, _MERGED_RUNS) * wanted), INT64)
        sizes = {"length": length, "span": span, "run_count": Divisor(run_count), "kept": Divisor(kept)}
        arguments = {"x": by_line(reading(x)), "runs": runs, "y": y, "wanted": wanted, "largest": largest}
        recorder.each("merge_runs", prod(lead) * run_count * kept, variant, **sizes, **arguments)
        runs, span = y, span * _MERGED_RUNS
    return runs
