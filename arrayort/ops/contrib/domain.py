"""Registration in ONNX Runtime's domain, and the parts from which its operators' `infer` rules are made."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

from arrayort.array.protocol import DType
from arrayort.ops.registry import Dimension, PartialShape, Type, op

CONTRIB_DOMAIN = "com.microsoft"

Attributes: TypeAlias = Mapping[str, Any]
Types: TypeAlias = list[Any]  # A Type for each input, or None where it is omitted.

contrib = partial(op, since=1, domain=CONTRIB_DOMAIN)


def given(inputs: Types, position: int) -> Type | None:
    return inputs[position] if position < len(inputs) else None


def size(x: Type, axis: int) -> Dimension:
    return x.shape[axis] if x.shape is not None and -len(x.shape) <= axis < len(x.shape) else None


def same_as_input(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(inputs[0].dtype, inputs[0].shape)]


def same_rank_as_input(inputs: Types, attributes: Attributes) -> list[Type]:
    x = inputs[0]
    return [Type(x.dtype, x.shape and (None,) * len(x.shape))]


def broadcast(a: PartialShape, b: PartialShape) -> PartialShape:
    if a is None or b is None:
        return None
    rank = max(len(a), len(b))
    return tuple(map(_broadcast_size, (1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b))


def _broadcast_size(a: Dimension, b: Dimension) -> Dimension:
    stretched = [size for size in (a, b) if size != 1]
    if len(stretched) < 2:
        return stretched[0] if stretched else 1
    return next((size for size in stretched if isinstance(size, int)), a if a == b else None)


def product_shape(a: PartialShape, b: PartialShape) -> PartialShape:
    """That of MatMul's result."""
    if not a or not b:
        return None
    return (*(broadcast(a[:-2], b[:-2]) or ()), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def gemm_result(dtype: DType | None, a: Type, b: Type, attributes: Attributes) -> list[Type]:
    return [Type(dtype, (size(a, 1 if attributes.get("transA") else 0), size(b, 0 if attributes.get("transB") else 1)))]
