"""How a kernel walks a formula: its axes in named bundles, each of which the kernel numbers as one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from arrayort.array.checks import Shape
from arrayort.compiler.formula import Formula
from arrayort.compiler.tensor import Tensor


class Axis(NamedTuple):
    size: int
    strides: Shape  # Of each input, and then of the target.


class Walk(NamedTuple):
    formula: Formula
    target: Tensor | None  # Of the formula's shape.
    bundles: dict[str, Sequence[Axis]]  # Each has at least one axis, and the innermost comes first.


def merged(formula: Formula, target: Tensor | None, axes: Iterable[int]) -> list[Axis]:
    """The fewest axes that walk all tensors as `axes` do, which are given outermost first."""
    tensors = [*formula.inputs, *filter(None, [target])]
    result: list[Axis] = []
    for axis in reversed(list(axes)):
        if (size := formula.shape[axis]) == 1:
            continue
        strides = tuple([x.strides[axis] for x in tensors])
        if result and all(own == step * result[-1].size for own, step in zip(strides, result[-1].strides, strict=True)):
            result[-1] = Axis(result[-1].size * size, result[-1].strides)
        else:
            result.append(Axis(size, strides))
    return result or [Axis(1, (0,) * len(tensors))]


def walk(formula: Formula, target: Tensor | None = None, **bundles: Iterable[int]) -> Walk:
    """A kernel may read a bundle in vectors only if it has a single axis."""
    return Walk(formula, target, {name: merged(formula, target, axes) for name, axes in bundles.items()})


def in_turn(formula: Formula, target: Tensor | None = None) -> Walk:
    """The one bundle `all`, in C order."""
    return walk(formula, target, all=range(len(formula.shape)))


def by_line(formula: Formula, target: Tensor | None = None, axis: int = -1) -> Walk:
    """The bundle `line` is `axis`, and `lines` has the others."""
    axes = list(range(len(formula.shape)))
    return walk(formula, target, line=[axes.pop(axis)], lines=axes)


def by_matrix(formula: Formula, target: Tensor | None = None) -> Walk:
    """The bundles `batch`, `rows` and `columns`."""
    return walk(formula, target, batch=range(len(formula.shape) - 2), rows=[-2], columns=[-1])
