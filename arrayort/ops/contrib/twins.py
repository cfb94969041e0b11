"""Standard operators as ONNX Runtime had them before ONNX did, or with an attribute as an input."""

from collections.abc import Sequence
from typing import Any

from arrayort.array.dtypes import INT32, INT64, UINT32
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.checks.arguments import scalar, vector
from arrayort.ops.contrib.domain import Attributes, Types, contrib, product_shape, same_as_input, same_rank_as_input
from arrayort.ops.contrib.forwarding import passing_attributes_to
from arrayort.ops.convolution import conv_transpose
from arrayort.ops.creation import range_
from arrayort.ops.indexing import gather_nd
from arrayort.ops.matmul import matmul
from arrayort.ops.movement import trilu
from arrayort.ops.padding import pad
from arrayort.ops.registry import Kind, Type
from arrayort.ops.traits import Trait
from arrayort.ops.unique import unique
from arrayort.ops.views import unsqueeze


def _infer_gathered(inputs: Types, attributes: Attributes) -> list[Type]:
    data, indices = inputs
    if data.shape is None or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return [Type(data.dtype)]
    return [Type(data.dtype, (*indices.shape[:-1], *data.shape[depth:]))]


@contrib("GatherND", infer=_infer_gathered, traits=Trait.SELECTS)
def gather_nd_without_batches(xp: ArrayModule, data: Array, indices: Array) -> Array:
    return gather_nd(xp, data, indices.astype(INT64, copy=False))


contrib("Trilu", host=("k",), infer=same_as_input)(trilu)


def _infer_expanded(inputs: Types, attributes: Attributes) -> list[Type]:
    dtype, shape = inputs[0]
    return [Type(dtype, None if shape is None else (None,) * (len(shape) + 1))]


@contrib("ExpandDims", kind=Kind.VIEW, host=("axis",), infer=_infer_expanded)
def expand_dims(xp: ArrayModule, x: Array, axis: int) -> Array:
    return unsqueeze(xp, x, [scalar("axis", axis)])


@contrib("Pad", host=("pads", "value"), infer=same_rank_as_input, traits=Trait.SELECTS)
def pad_by_row(xp: ArrayModule, x: Array, pads: Any, value: Any = None, *, mode: str = "constant") -> Array:
    """`pads` is a vector, or a matrix of one row."""
    is_row = isinstance(pads, list) and len(pads) == 1 and isinstance(pads[0], list)
    return pad(xp, x, pads[0] if is_row else pads, value, mode=mode)


@contrib(
    "Range",
    host=("limit", "delta"),
    reads=("start",),
    infer=lambda inputs, attributes: [Type(inputs[0].dtype, (None,))],
    varies=True,
    traits=Trait.JUMPS,
)
def range_with_default_step(xp: ArrayModule, start: Array, limit: float, delta: float | None = None) -> Array:
    return range_(xp, start, limit, 1 if delta is None else delta)


def _infer_unique(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(dtype, (None,)) for dtype in (inputs[0].dtype, INT64, INT64)]


@contrib("Unique", host_only=True, infer=_infer_unique, traits=Trait.JUMPS)
def unique_in_order_of_appearance(xp: ArrayModule, x: Array) -> tuple[Array, ...]:
    values, _, inverse, counts = unique(xp, x, sorted=0, output_count=4)
    return values, inverse, counts


@contrib("ConvTransposeWithDynamicPads", host=("pads",), infer=same_rank_as_input)
@passing_attributes_to(conv_transpose, without=("pads",))
def conv_transpose_with_dynamic_pads(
    xp: ArrayModule, x: Array, w: Array, pads: Sequence[int] | None = None, bias: Array | None = None, **attributes: Any
) -> Array:
    return conv_transpose(xp, x, w, bias, pads=None if pads is None else tuple(vector("pads", pads)), **attributes)


def _sum_dtype(a: DType | None, b: DType | None) -> DType | None:
    return None if a is None or b is None else UINT32 if a.kind == b.kind == "u" else INT32


def _infer_integer_product(inputs: Types, attributes: Attributes) -> list[Type]:
    a, b = inputs
    return [Type(_sum_dtype(a.dtype, b.dtype), product_shape(a.shape, b.shape))]


@contrib("MatMulInteger16", infer=_infer_integer_product)
def matmul_integer_16(xp: ArrayModule, a: Array, b: Array) -> Array:
    return matmul(xp, a.astype(INT32), b.astype(INT32)).astype(_sum_dtype(a.dtype, b.dtype), copy=False)
