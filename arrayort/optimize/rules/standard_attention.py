"""The standard Attention operator as a DotProductAttention, which has a native kernel."""

from math import inf, sqrt

import numpy as np
from onnx import TensorProto

from arrayort.array.dtypes import FLOAT32, accumulator
from arrayort.graph.emitting import Emit, Operand, int64s, reshaped, sizes_of, standard, transposed
from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import FUSED_DOMAIN
from arrayort.optimize.patterns import Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

_UNBOUNDED = {"is_causal": 0, "left_window_size": -1, "right_window_size": -1}


@fusion(Op("Attention", Var("q"), Var("k"), Var("v"), name="node"))
def standard_attention(q: Value, k: Value, v: Value, node: Node) -> Outcome:
    attributes, past_key, past_value = node.attributes, node.input(4), node.input(5)
    if q.dtype is None or accumulator(q.dtype) != FLOAT32:
        return Declined("Q is not known to be float32 or a narrower float")
    if any(x.dtype != q.dtype or x.rank != q.rank for x in (k, v)) or q.rank not in (3, 4):
        return Declined("Q, K and V are not known to be of one type, and all of rank 3 or of rank 4")
    if attributes.get("softcap") or attributes.get("softmax_precision", TensorProto.FLOAT) != TensorProto.FLOAT:
        return Declined("it has a soft cap, or a softmax in another precision")
    if (past_key is None) != (past_value is None) or (past_key and node.input(6)):
        return Declined("its cache inputs do not go together")
    heads: int = attributes.get("q_num_heads", _known(q, 1) if q.rank == 4 else 0)
    key_heads: int = attributes.get("kv_num_heads", _known(k, 1) if q.rank == 4 else 0)
    if q.rank == 3 and (min(heads, key_heads) < 1 or heads % key_heads):
        return Declined(f"{heads} query heads cannot share {key_heads} key heads")

    query, key, value = _heads(q, heads), _heads(k, key_heads), _heads(v, key_heads)
    presents = {}
    if past_key:
        key = presents[1] = standard("Concat", past_key, key, axis=2)
        value = presents[2] = standard("Concat", past_value, value, axis=2)
    head_size = _known(q, -1) // (heads if q.rank == 3 else 1)
    scale = attributes.get("scale", 1 / sqrt(head_size or 1))
    if "scale" not in attributes and not head_size:
        if q.dtype != FLOAT32:
            return Declined("the head size is not known, and scaling Q at run time would round it")
        query = standard("Div", query, standard("Sqrt", standard("Cast", sizes_of(query, 3, 4), to=TensorProto.FLOAT)))

    key_shape = sizes_of(key, 0, 4) if past_key else _heads_shape(k, key_heads, key)
    bias = _bias(node, _heads_shape(q, heads, query), key_shape)
    if heads and heads == key_heads:
        bias = bias and standard("Squeeze", bias, int64s(2))
        y = _attended(node, query, transposed(key, 0, 1, 3, 2), value, bias, scale)
    else:  # The query heads that share a key head get an axis of their own, over which keys and values broadcast.
        group = standard("Div", sizes_of(query, 1, 2), sizes_of(key, 1, 2))
        grouped = reshaped(query, sizes_of(key, 0, 2), group, sizes_of(query, 2, 4))
        shared_key, shared_value = (standard("Unsqueeze", x, int64s(2)) for x in (key, value))
        y = _attended(node, grouped, transposed(shared_key, 0, 1, 2, 4, 3), shared_value, bias, scale)
        y = reshaped(y, sizes_of(query, 0, 3), sizes_of(value, 3, 4))
    if value_size := _head_size(v, key_heads):
        y = standard("Reshape", transposed(y, 0, 2, 1, 3), int64s(0, 0, heads * value_size))
    elif q.rank == 3:
        width = standard("Mul", sizes_of(value, 3, 4), int64s(heads))
        y = reshaped(transposed(y, 0, 2, 1, 3), sizes_of(q, 0, 2), width)
    return {0: y} | {position: emit for position, emit in presents.items() if position < len(node.outputs)}


def _known(x: Value, axis: int) -> int:
    """A size, or 0 if it is not known at load."""
    size = x.shape[axis] if x.shape else None
    return size if isinstance(size, int) else 0


def _heads(x: Value, count: int) -> Operand:
    if x.rank == 4:
        return x
    if size := _head_size(x, count):  # Nothing measures `x`, so the kernel that reads it may also compute it.
        return transposed(standard("Reshape", x, int64s(0, 0, count, size)), 0, 2, 1, 3)
    size_given = standard("Div", sizes_of(x, 2, 3), int64s(count))
    return transposed(reshaped(x, sizes_of(x, 0, 2), int64s(count), size_given), 0, 2, 1, 3)


def _head_size(x: Value, count: int) -> int:
    """The head size of an input of rank 3, or 0 if it is not known at load."""
    return 0 if x.rank != 3 or _known(x, 2) % count else _known(x, 2) // count


def _heads_shape(x: Value, count: int, heads: Operand) -> Emit:
    """The shape of `heads`, which are those of `x`. If `x` only adds a bias to a value, that value is measured."""
    if not (size := _head_size(x, count)):
        return sizes_of(heads, 0, 4)
    if x.producer and (x.producer.domain, x.producer.op_type) == ("", "Add"):
        terms = x.producer.present_inputs
        if any(term.rank == 1 for term in terms):
            x = next((term for term in terms if term.rank == 3), x)
    return standard("Concat", sizes_of(x, 0, 1), int64s(count), sizes_of(x, 1, 2), int64s(size), axis=0)


def _bias(node: Node, query_shape: Operand, key_shape: Operand) -> Emit | None:
    mask, past_key, valid_lengths = node.input(3), node.input(4), node.input(6)
    window = {name: node.attributes.get(name, default) for name, default in _UNBOUNDED.items()}
    if not mask and not valid_lengths and window == _UNBOUNDED:
        return None
    inputs = query_shape, key_shape, mask, valid_lengths, past_key and sizes_of(past_key, 2, 3)
    return Emit("AttentionBias", *inputs, opset=1, domain=FUSED_DOMAIN, **window)


def _attended(node: Node, query: Operand, key_t: Operand, value: Operand, bias: Emit | None, scale: float) -> Emit:
    y = Emit("DotProductAttention", query, key_t, value, bias, opset=1, domain=FUSED_DOMAIN, scale=scale)
    if not node.input(3) and not node.input(6) and node.attributes.get("left_window_size", -1) == -1:
        return y  # Every query sees the first key.
    # A query that sees no key gives zeros. `nan_to_zero` would also hide the NaNs of the inputs.
    blind = standard("Equal", standard("ReduceMax", bias, int64s(-1)), np.array(-inf, FLOAT32))
    return standard("Where", blind, np.zeros((), node.outputs[0].dtype), y)
