"""The result types of a custom operator: from its `infer` rule, or else from calling it on samples."""

from math import prod

import numpy as np

from arrayort.array.host import HOST
from arrayort.array.protocol import Array, DType
from arrayort.errors import InvalidGraph
from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import Dimension, Kind, PartialShape, Type

_FREE_SIZE = 2  # A sample's size on a free axis. Not 1, which broadcasts and squeezes as no other size does.
_MOST_TRIED_ELEMENTS = 1 << 22


def infer_custom(node: Node, inputs: list[Type | None]) -> list[Type]:
    rule, is_elementwise = node.definition.infer, node.definition.kind is Kind.ELEMENTWISE
    if is_elementwise and len(node.outputs) != 1:
        raise InvalidGraph(f"it is elementwise, so it has one output and not {len(node.outputs)}")
    if rule is not None:
        found = rule(inputs, node.attributes)
        return [_checked(*pair) for pair in ([found] if isinstance(found, Type) else found)]
    dtypes = [value.dtype for value in node.outputs]
    if any(dtype is None for dtype in dtypes):
        dtypes = _tried_dtypes(node, is_elementwise) or dtypes
    shape = _broadcast([given.shape for given in inputs if given is not None]) if is_elementwise else None
    return [Type(dtype, shape) for dtype in dtypes]


def _checked(dtype: DType | None, shape: PartialShape) -> Type:
    sizes = shape and tuple(size if size is None or isinstance(size, str) else int(size) for size in shape)
    return Type(None if dtype is None else np.dtype(dtype), None if sizes is None else tuple(sizes))


def _tried_dtypes(node: Node, is_elementwise: bool) -> list[DType | None]:
    """The dtypes that the function gives for samples, or [] if it raises. Unknown dtypes only cost speed."""
    if any(value.dtype is None for value in node.present_inputs):
        return []
    samples = [value and _sample(value, is_elementwise) for value in node.inputs]
    try:
        with np.errstate(all="ignore"):
            results = node.definition.unbound(node.attributes, len(node.outputs))(HOST, *samples)
        return [results[position].dtype for position in range(len(node.outputs))]
    except Exception:
        return []


def _sample(value: Value, is_elementwise: bool) -> Array:
    if value.constant is not None and not is_elementwise:
        return value.constant
    known = (1,) if is_elementwise else (None, None) if value.shape is None else value.shape
    shape = [size if isinstance(size, int) else _FREE_SIZE for size in known]
    if prod(shape) > _MOST_TRIED_ELEMENTS:
        shape = [min(size, _FREE_SIZE) for size in shape]
    return np.broadcast_to(np.array("1" if value.dtype == object else 1, value.dtype), shape)


def _broadcast(shapes: list[PartialShape]) -> PartialShape:
    known = [shape for shape in shapes if shape is not None]
    if not known or len(known) < len(shapes):
        return None
    rank = max(map(len, known))
    return tuple(map(_common_size, zip(*((1,) * (rank - len(shape)) + shape for shape in known), strict=True)))


def _common_size(sizes: tuple[Dimension, ...]) -> Dimension:
    stretched = set(sizes) - {1} or {1}
    fixed = [size for size in stretched if isinstance(size, int)]
    return fixed[0] if fixed else stretched.pop() if len(stretched) == 1 else None
