"""Einstein summation."""

import re

from arrayort.array.checks import cached_by_shapes
from arrayort.errors import InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcast_shapes

_LEAST_ITEMSIZE = 1
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def checked_equation(equation: str, shapes: tuple[Shape, ...]) -> str:
    """The equation without its spaces."""
    equation, result_sizes = _analysed(equation, shapes)
    check_size(result_sizes, _LEAST_ITEMSIZE)
    return equation


@cached_by_shapes
def _analysed(equation: str, shapes: tuple[Shape, ...]) -> tuple[str, Shape]:
    equation = equation.replace(" ", "")
    operands, arrow, result = equation.partition("->")
    terms = operands.split(",")
    if len(terms) != len(shapes):
        raise InvalidArgument(f"equation {equation!r} has {len(terms)} operands, but the node has {len(shapes)}")
    sizes: dict[str, int] = {}
    unlabelled = []
    for term, shape in zip(terms, shapes, strict=True):
        before, has_ellipsis, after = _parsed(term)
        spare = len(shape) - len(before + after)
        if spare < 0 or (spare and not has_ellipsis):
            raise InvalidArgument(f"term {term!r} does not fit shape {list(shape)}")
        unlabelled.append(shape[len(before) : len(before) + spare])
        labelled = set(zip(before + after, shape[: len(before)] + shape[len(before) + spare :], strict=True))
        if len(labelled) != len(set(before + after)):
            raise InvalidArgument(f"term {term!r} takes a diagonal of shape {list(shape)}, which is not square")
        for label, size in sorted(labelled):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise InvalidArgument(f"label {label!r} of {equation!r} has both size {sizes[label]} and size {size}")
    stacked = broadcast_shapes(*unlabelled)
    before, _, after = _parsed(result)
    if len(set(before + after) & sizes.keys()) != len(before + after):
        raise InvalidArgument(f"the result of {equation!r} repeats a label or has one that no operand has")
    kept = before + after if arrow else [label for label in sizes if operands.count(label) == 1]
    return equation, stacked + tuple(sizes[label] for label in kept)


def _parsed(term: str) -> tuple[str, bool, str]:
    """The labels before the ellipsis, whether there is one, and the labels after it."""
    if not (match := _TERM.fullmatch(term)):
        raise InvalidArgument(f"term {term!r} must consist of letters and at most one ellipsis")
    return match[1], bool(match[2]), match[3]
