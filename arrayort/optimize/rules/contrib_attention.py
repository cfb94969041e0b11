"""ONNX Runtime's Attention and MultiHeadAttention without a cache, as products, views and DotProductAttention."""

from itertools import accumulate, pairwise

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32, INT64, to_onnx
from arrayort.array.protocol import Array
from arrayort.errors import ERRORS
from arrayort.graph.emitting import Emit, Operand, plus, standard
from arrayort.graph.ir import Node, Value
from arrayort.ops.checks import Shape
from arrayort.ops.checks.multi_head import AttentionPlan, attention_plan, multi_head_plan
from arrayort.ops.contrib.heads import MASK_FILTER_VALUE, score_scale
from arrayort.ops.registry import FUSED_DOMAIN
from arrayort.optimize.patterns import Constant, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion
from arrayort.optimize.rules.contrib import NOT_FLOAT32, contrib_op, last_size


@fusion(contrib_op("Attention", Var("x"), Constant("weights")))
def unfused_attention(x: Value, weights: Value, node: Node) -> Outcome:
    assert weights.constant is not None
    bias, mask, past, attention_bias = map(node.input, range(2, 6))
    if past is not None or node.attributes.get("do_rotary") or node.attributes.get("past_present_share_buffer"):
        return Declined("it has a cache or rotary positions")
    if objection := _objection([x], bias, mask, attention_bias):
        return objection
    matrix, heads = weights.constant, node.attributes.get("num_heads", 0)
    try:  # Check the shapes for a single token. The new nodes check the remaining sizes at run time.
        plan = attention_plan(
            (1, 1, *matrix.shape[:1]),
            matrix.shape,
            _constant_shape(bias),
            heads=heads,
            qkv_hidden_sizes=node.attributes.get("qkv_hidden_sizes"),
        )
    except ERRORS as error:
        return Declined(str(error))
    parts = [
        _split_heads(plus(standard("MatMul", x, matrix[:, columns]), _part(bias, columns)), heads, columns)
        for columns in _thirds(plan)
    ]
    return _attention(node, plan, parts, x, _size(x, 1), mask, attention_bias)


@fusion(contrib_op("MultiHeadAttention", Var("query"), Var("key"), Var("value")))
def unfused_multi_head_attention(query: Value, key: Value, value: Value, node: Node) -> Outcome:
    bias, mask, attention_bias, *cache = map(node.input, range(3, 10))
    if any(cache):
        return Declined("it has a cache")
    if objection := _objection([query, key, value], bias, mask, attention_bias):
        return objection
    heads = node.attributes.get("num_heads", 0)
    # Check the shapes for a single token. A size that is not known counts as 0, which the check refuses.
    tokens = [(1, 1, last_size(x) or 0) for x in (query, key, value)]
    try:
        plan = multi_head_plan(tokens[0], tokens[1], tokens[2], _constant_shape(bias), heads=heads)
    except ERRORS as error:
        return Declined(str(error))
    parts = [
        _split_heads(x if bias is None else standard("Add", x, _part(bias, columns)), heads, columns)
        for x, columns in zip((query, key, value), _thirds(plan), strict=True)
    ]
    return _attention(node, plan, parts, query, _size(key, 1), mask, attention_bias)


def _objection(
    sequences: list[Value], bias: Value | None, mask: Value | None, attention_bias: Value | None
) -> Declined | None:
    if any(x.dtype != FLOAT32 for x in sequences):
        return NOT_FLOAT32
    if any(x.rank != 3 for x in sequences):
        return Declined("the inputs are not known to be [batch, sequence, hidden]")
    if bias is not None and bias.constant is None:
        return Declined("the bias is not a constant")
    if mask is not None and (mask.dtype != INT32 or mask.rank not in (1, 2, 3)):
        return Declined(f"the mask is {mask.dtype} of rank {mask.rank}")
    if attention_bias is not None and attention_bias.rank != 4:
        return Declined(f"the attention bias has rank {attention_bias.rank}")
    return None


def _constant_shape(value: Value | None) -> Shape | None:
    return None if value is None or value.constant is None else value.constant.shape


def _part(bias: Value | None, columns: slice) -> Array | None:
    return None if bias is None or bias.constant is None else bias.constant[columns]


def _thirds(plan: AttentionPlan) -> list[slice]:
    sizes = (plan.heads * size for size in (plan.head_size, plan.head_size, plan.value_head_size))
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def _ints(*values: int) -> Array:
    return np.array(values, INT64)


def _size(x: Value, axis: int) -> Emit:
    """The size of one axis, as a vector of one element."""
    return standard("Shape", x, start=axis, end=axis + 1)


def _positions(count: Emit) -> Emit:
    return standard("Range", np.array(0, INT64), standard("Squeeze", count, _ints(0)), np.array(1, INT64))


def _split_heads(x: Operand, heads: int, columns: slice) -> Emit:
    """Reshapes to [batch, sequence, heads, head size]."""
    return standard("Reshape", x, _ints(0, 0, heads, (columns.stop - columns.start) // heads))


def _attention(
    node: Node, plan: AttentionPlan, parts: list[Emit], x: Value, keys: Emit, mask: Value | None, bias: Operand
) -> Emit:
    """`x` has the batch size and the length of the queries. `keys` gives the number of keys."""
    orders = ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))
    heads = [standard("Transpose", part, perm=order) for part, order in zip(parts, orders, strict=True)]
    if mask is not None:
        scores = np.array(0, FLOAT32), np.array(node.attributes.get("mask_filter_value", MASK_FILTER_VALUE), FLOAT32)
        bias = plus(standard("Where", _unmasked(mask, _size(x, 0), keys), *scores), bias)
    keep = None
    if node.attributes.get("unidirectional"):
        queries = _size(x, 1)
        rows = standard("Unsqueeze", _positions(queries), _ints(1))
        is_last = standard("Equal", rows, standard("Sub", queries, _ints(1)))
        keep = standard("Or", standard("LessOrEqual", _positions(keys), rows), is_last)
    scale = score_scale(node.attributes.get("scale", 0.0), plan.head_size)
    context = Emit("DotProductAttention", *heads, bias, keep, opset=1, domain=FUSED_DOMAIN, scale=scale)
    joined = standard("Transpose", context, perm=(0, 2, 1, 3))
    return standard("Reshape", joined, _ints(0, 0, plan.heads * plan.value_head_size))


def _unmasked(mask: Value, batch: Emit, keys: Emit) -> Emit:
    """Compares in float32, which has native kernels and holds every length that attention can have."""
    numbers = standard("Cast", mask, to=to_onnx(FLOAT32))
    if mask.rank != 1:
        flags = standard("Unsqueeze", numbers, _ints(1, 2) if mask.rank == 2 else _ints(1))
        return standard("Greater", flags, np.array(0, FLOAT32))
    # Only at run time does the mask's length tell whether its last `batch` elements are starts.
    length, bounds = _size(mask, 0), standard("Unsqueeze", numbers, _ints(1, 2, 3))
    has_starts = standard("Equal", length, standard("Add", batch, batch))
    ends = standard("Slice", bounds, _ints(0), batch)
    starts = standard("Slice", bounds, standard("Sub", length, batch), length)
    positions = standard("Cast", _positions(keys), to=to_onnx(FLOAT32))
    has_started = standard("Or", standard("GreaterOrEqual", positions, starts), standard("Not", has_starts))
    return standard("And", standard("Less", positions, ends), has_started)
