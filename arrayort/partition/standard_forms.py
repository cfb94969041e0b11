"""Nodes in terms of others, for export: those that ONNX lacks, and old ones that onnx's converter gets wrong."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT32, INT64, accumulator, to_onnx
from arrayort.graph.emitting import Emit, Operand, emitted_nodes, int64s, plus, reshaped, sizes_of, standard, transposed
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import DataLayout, Node, Value
from arrayort.ops.checks.standard_attention import checked_window
from arrayort.ops.registry import FUSED_DOMAIN
from arrayort.partition.layout_rules import channels_first, channels_last

# Opset 13 dropped the first way to resize. The second picks the same pixels.
_TENSORFLOW_NEAREST = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
_HALF_PIXEL_NEAREST = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}


def in_standard_operators(node: Node) -> list[Node]:
    """The node itself, unless its channels are last or its operator is one of arrayort's own."""
    if node.layout is DataLayout.NHWC:
        return _between_transposes(node)
    return _built(node, _FUSED[node.op_type](node)) if node.domain == FUSED_DOMAIN else [node]


def restated_for(node: Node, opset: int) -> list[Node] | None:
    """An old node's meaning in a later `opset`. None if it needs no change, or onnx's converter serves."""
    if node.domain:
        return None
    if node.op_type in ("Softmax", "LogSoftmax", "Hardmax") and node.opset < 13 <= opset:
        return _built(node, _over_flattened_axes(node, opset))
    if node.op_type in ("Resize", "Upsample") and 7 <= node.opset < 11 <= opset:
        return _built(node, _resized_from_origin(node, opset))
    if node.op_type == "Resize" and node.opset < 13 <= opset and _resizes_as_tensorflow(node):
        return [replace(node, opset=opset, attributes=node.attributes | _HALF_PIXEL_NEAREST)]
    if node.op_type == "GroupNormalization" and node.opset < 21 <= opset:
        return _built(node, _normalized_by_channel(node, opset))
    if node.op_type == "Pad" and 2 <= node.opset < 11 <= opset:
        x, attributes = node.present_inputs[0], node.attributes
        fill, mode = np.array(attributes.get("value", 0), x.dtype), attributes.get("mode", "constant")
        return _built(node, Emit("Pad", x, int64s(*attributes["pads"]), fill, opset=opset, mode=mode))
    if node.op_type == "Scatter" and node.opset < 11 <= opset:
        return [replace(node, op_type="ScatterElements", opset=opset)]
    if node.op_type == "GridSample" and node.opset < 20 <= opset:
        mode = node.attributes.get("mode", "bilinear").removeprefix("bi")
        return [replace(node, opset=opset, attributes=node.attributes | {"mode": mode})]
    if node.op_type == "Split" and node.opset < 18 <= opset and not (node.input(1) or "split" in node.attributes):
        return [replace(node, opset=opset, attributes=node.attributes | {"num_outputs": len(node.outputs)})]
    return None


def _built(node: Node, result: Emit) -> list[Node]:
    return _typed(emitted_nodes({result: node.outputs[0]}, node.name, node.origins))


def _typed(parts: list[Node]) -> list[Node]:
    """The parts join no graph, so the values that they share with the original node keep their producer and users."""
    for part in parts:
        for value in part.outputs:
            value.producer = value.producer or part
        infer_node(part, may_not_run=True)
    return parts


def _between_transposes(node: Node) -> list[Node]:
    (x, *others), (y, *rest) = node.inputs, node.outputs
    rank, first = y.rank or 0, Value(f"{y.name}/channels_first", y.dtype)
    before = emitted_nodes({transposed(x, *channels_first(rank)): Value(f"{node.name}/x")}, node.name, node.origins)
    middle = replace(node, inputs=[before[0].outputs[0], *others], outputs=[first, *rest], layout=DataLayout.NCHW)
    after = emitted_nodes({transposed(first, *channels_last(rank)): y}, node.name, node.origins)
    return [part for each in _typed([*before, middle, *after]) for part in in_standard_operators(each)]


def _over_flattened_axes(node: Node, opset: int) -> Emit:
    x, axis = node.present_inputs[0], node.attributes.get("axis", 1)
    if axis == -1 or axis + 1 == x.rank:
        return Emit(node.op_type, x, opset=13, axis=-1)
    rows = Emit(node.op_type, Emit("Flatten", x, opset=13, axis=axis), opset=13, axis=-1)
    literal_zeros = {"allowzero": 1} if opset >= 14 else {}
    return Emit("Reshape", rows, Emit("Shape", x, opset=13), opset=opset, domain="", **literal_zeros)


def _resized_from_origin(node: Node, opset: int) -> Emit:
    """As the definition of Resize 10 has it."""
    x, mode = node.inputs[0], node.attributes.get("mode", "nearest")
    scales = node.input(1) or np.array(node.attributes["scales"], FLOAT32)

    def resized(image: Operand, by: Operand, **rounding: str) -> Emit:
        settings = {"mode": mode, "coordinate_transformation_mode": "asymmetric", **rounding}
        return Emit("Resize", image, np.zeros(0, FLOAT32), by, opset=opset, domain="", **settings)

    known = scales.constant if isinstance(scales, Value) else scales
    if mode == "linear" or node.op_type == "Upsample" or (known is not None and (known >= 1).all()):
        return resized(x, scales, nearest_mode="floor")
    down, up = (Emit(op_type, scales, np.ones((), FLOAT32), opset=opset) for op_type in ("Min", "Max"))
    return resized(resized(x, down, nearest_mode="ceil"), up, nearest_mode="floor")


def _resizes_as_tensorflow(node: Node) -> bool:
    is_nearest = node.attributes.get("mode", "nearest") == "nearest"
    return is_nearest and _TENSORFLOW_NEAREST.items() <= node.attributes.items()


def _normalized_by_channel(node: Node, opset: int) -> Emit:
    """Before opset 21, the channels of a group share one scale and one bias."""
    x, *parameters = node.present_inputs
    group_size = standard("Div", sizes_of(x, 1, 2), int64s(node.attributes["num_groups"]))
    shape = standard("Concat", int64s(1), group_size, axis=0)
    scale, bias = (
        standard("Reshape", standard("Expand", standard("Unsqueeze", each, int64s(1)), shape), int64s(-1))
        for each in parameters
    )
    return Emit("GroupNormalization", x, scale, bias, opset=opset, domain="", **node.attributes)


def _attention(node: Node) -> Emit:
    dtype, attributes = node.present_inputs[0].dtype or FLOAT32, node.attributes
    wide, keep = accumulator(dtype), node.input(4)
    query, key_t, value, bias = (
        x if x is None or wide == dtype else standard("Cast", x, to=to_onnx(wide)) for x in map(node.input, range(4))
    )
    scores = standard("MatMul", query, key_t)
    if attributes.get("scale", 1) != 1:
        scores = standard("Mul", scores, np.array(attributes["scale"], wide))
    if keep is not None:
        fill = np.array(attributes.get("fill", -inf), wide)
        scores = standard("Where", keep, *((fill, scores) if attributes.get("invert_keep") else (scores, fill)))
    weights = standard("Softmax", plus(scores, bias), axis=-1)
    if attributes.get("nan_to_zero"):
        weights = standard("Where", standard("IsNaN", weights), np.zeros((), wide), weights)
    y = standard("MatMul", weights, value)
    return y if wide == dtype else standard("Cast", y, to=to_onnx(dtype))


def _attention_bias(node: Node) -> Emit:
    """Follows `arrayort.ops.standard_attention.attention_bias` step by step."""
    query_shape, key_shape, mask, valid_lengths, past = map(node.input, range(5))
    zero, hidden = np.zeros((), FLOAT32), np.array(-inf, FLOAT32)

    def size(shape: Operand, axis: int) -> Emit:
        return standard("Gather", shape, int64s(axis))

    def count_to(limit: Operand) -> Emit:
        return standard("Range", np.zeros((), INT64), standard("Squeeze", limit, int64s(0)), np.ones((), INT64))

    def only_where(is_visible: Emit) -> Emit:
        return standard("Where", is_visible, bias, hidden)

    queries, keys = size(query_shape, 2), size(key_shape, 2)
    bias = standard("Expand", zero, standard("Concat", int64s(1, 1, 1), keys, axis=0))
    if mask is not None:
        is_boolean = mask.dtype == BOOL
        bias = standard("Where", mask, zero, hidden) if is_boolean else standard("Cast", mask, to=to_onnx(FLOAT32))
        bias = standard("Expand", bias, int64s(1, 1, 1, 1))
        lacking = standard("Sub", keys, size(standard("Shape", bias), 3))
        bias = standard("Pad", bias, standard("Concat", int64s(*[0] * 7), lacking, axis=0), hidden)
    key_positions, positions = count_to(keys), plus(standard("Unsqueeze", count_to(queries), int64s(1)), past)
    if valid_lengths is not None:
        ends = standard("Reshape", valid_lengths, int64s(-1, 1, 1, 1))
        bias = only_where(standard("Less", key_positions, ends))
        positions = plus(positions, standard("Sub", ends, queries))
    bounds = {"is_causal": 0, "left_window_size": -1, "right_window_size": -1} | node.attributes
    window = checked_window(**bounds)
    if window.before is not None:
        bias = only_where(standard("LessOrEqual", standard("Sub", positions, key_positions), int64s(window.before)))
    if window.after is not None:
        bias = only_where(standard("LessOrEqual", standard("Sub", key_positions, positions), int64s(window.after)))
    shape = standard("Shape", bias)
    groups = standard("Min", size(shape, 1), size(key_shape, 1))
    heads_in_group = standard("Div", size(shape, 1), groups)
    return reshaped(bias, size(shape, 0), groups, heads_in_group, size(shape, 2), size(shape, 3))


_FUSED: dict[str, Callable[[Node], Emit]] = {"DotProductAttention": _attention, "AttentionBias": _attention_bias}
