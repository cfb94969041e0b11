"""How types pass into and out of the bodies of If, Loop, Scan and SequenceMap."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from arrayort.array.dtypes import BOOL, INT64
from arrayort.array.protocol import DType
from arrayort.errors import Fail, InvalidGraph
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.search_rules import SEARCH_OUTPUTS, infer_search
from arrayort.graph.types import (
    Container,
    ValueType,
    common_shape,
    conflict,
    is_optional,
    shapeless,
    tensor_within,
    type_name,
    with_shape,
)
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.control_flow import scan_settings
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.registry import Dimension, Type

Types: TypeAlias = list[ValueType]
# After this many rounds of widening, shapes are given up. A loop that shifts a value along its carried values would
# otherwise need one round for each of them.
_MOST_ROUNDS = 8


class BodyInference(Protocol):
    # The types that each loop's carried values were last widened to. A nested loop resumes from these types, since
    # starting afresh in each round of the outer loop would double the work at every level.
    carried: dict[Node, Types]

    def __call__(self, owner: Node, body: Graph, inputs: Sequence[ValueType]) -> Types:
        """The types of a body's outputs, given the types of its inputs."""


def infer_with_bodies(node: Node, infer: BodyInference) -> Types:
    if node.domain == CONTRIB_DOMAIN and node.op_type in SEARCH_OUTPUTS:
        outputs = infer_search(node, infer)
    elif node.domain or node.op_type not in _RULES:
        raise InvalidGraph(f"attribute {next(iter(node.bodies))!r} cannot be of type GRAPH")
    else:
        names, rule = _RULES[node.op_type]
        if sorted(node.bodies) != names:
            raise InvalidGraph(f"it needs the graphs {names}, but has {sorted(node.bodies)}")
        outputs = rule(node, infer)
    if len(node.outputs) > len(outputs):
        raise Fail(f"it has {len(node.outputs)} outputs, but its body gives {len(outputs)}")
    return outputs


def _if(node: Node, infer: BodyInference) -> Types:
    if len(node.operands) != 1:
        raise InvalidGraph(f"it has {len(node.operands)} inputs, not 1")
    _check_dtype("the condition", node.operands[0], BOOL)
    first, second = (infer(node, body, []) for body in node.bodies.values())
    if len(first) != len(second):
        raise Fail(f"its branches have {len(first)} and {len(second)} outputs")
    return list(map(_either, first, second))


def _loop(node: Node, infer: BodyInference) -> Types:
    body, initial = node.bodies["body"], _types(node.operands[2:])
    for (role, dtype), value in zip((("the trip count", INT64), ("the condition", BOOL)), node.operands, strict=False):
        _check_dtype(role, value, dtype)
    if not body.outputs:
        raise InvalidGraph("its body gives no condition")
    # As in ONNX Runtime, the counter and the condition are vectors if the body declares them as vectors.
    leading = [
        Type(dtype, (1,) if value.rank == 1 else ())
        for dtype, value in zip((INT64, BOOL), body.inputs.values(), strict=False)
    ]
    carried, scanned = _settled(node, infer, initial, lambda carried: infer(node, body, [*leading, *carried])[1:])
    _check_dtype("its body's condition", next(iter(body.outputs.values())), BOOL)
    return [*carried, *(_with_axis(_tensor(element), 0, None) for element in scanned)]


def _scan(node: Node, infer: BodyInference) -> Types:
    if node.opset >= 9:
        return _unbatched_scan(node, infer, _types(node.operands))
    _check_dtype("sequence_lens", node.input(0), INT64)
    batched = list(map(_tensor, _types(node.operands[1:])))
    outputs = _unbatched_scan(node, infer, [_without_axis(x, 0) for x in batched])
    return [_with_axis(_tensor(y), 0, _size(batched[0], 0)) for y in outputs]


def _unbatched_scan(node: Node, infer: BodyInference, inputs: Sequence[ValueType]) -> Types:
    count = node.attributes.get("num_scan_inputs", 0)
    if not 0 < count <= len(inputs):
        raise InvalidGraph(f"num_scan_inputs must be from 1 to {len(inputs)}, not {count}")
    sequences = list(map(_tensor, inputs[-count:]))
    input_axes = scan_settings("scan_input_axes", node.attributes.get("scan_input_axes"), count)
    elements = list(map(_without_axis, sequences, input_axes))
    states, scanned = _settled(
        node, infer, list(inputs[:-count]), lambda states: infer(node, node.bodies["body"], [*states, *elements])
    )
    output_axes = scan_settings("scan_output_axes", node.attributes.get("scan_output_axes"), len(scanned))
    length = _size(sequences[0], input_axes[0])
    return [*states, *(_with_axis(_tensor(y), axis, length) for y, axis in zip(scanned, output_axes, strict=True))]


def _sequence_map(node: Node, infer: BodyInference) -> Types:
    elements = [x.element if isinstance(x, Container) else x for x in _types(node.operands)]
    return [Container("seq", _tensor(y)) for y in infer(node, node.bodies["body"], elements)]


_RULES: dict[str, tuple[list[str], Callable[[Node, BodyInference], Types]]] = {
    "If": (["else_branch", "then_branch"], _if),
    "Loop": (["body"], _loop),
    "Scan": (["body"], _scan),
    "SequenceMap": (["body"], _sequence_map),
}


def _settled(
    node: Node, infer: BodyInference, initial: Types, iterate: Callable[[Types], Types]
) -> tuple[Types, Types]:
    """Widens the carried types until they hold in every iteration. Returns them, and the body's other outputs."""
    carried, rounds = list(map(_either, initial, infer.carried[node])) if node in infer.carried else initial, 0
    while True:
        outputs = iterate(carried)
        if len(outputs) < len(carried):
            raise Fail(f"it carries {len(carried)} values, but its body passes on {len(outputs)}")
        widened = list(map(_either, carried, outputs))
        if widened == carried:
            infer.carried[node] = carried
            return carried, outputs[len(carried) :]
        rounds += 1
        carried = widened if rounds < _MOST_ROUNDS else list(map(shapeless, widened))


def _either(a: ValueType, b: ValueType) -> ValueType:
    """The type of a value that may have either type `a` or type `b`."""
    if conflict(a, b):
        raise Fail(f"one of its values is both {type_name(a)} and {type_name(b)}")
    if tensor_within(a).dtype is None or tensor_within(b).dtype is None:
        return shapeless(b if tensor_within(a).dtype is None else a)
    shape = common_shape(tensor_within(a).shape, tensor_within(b).shape)
    return with_shape(b if is_optional(b) else a, lambda _: shape)


def _types(values: Sequence[Value | None]) -> Types:
    if None in values:
        raise InvalidGraph("an input that it needs is omitted")
    return [value.type for value in values if value is not None]


def _check_dtype(role: str, value: Value | None, dtype: DType) -> None:
    if value is not None and conflict(value.type, Type(dtype)):
        raise InvalidGraph(f"{role} must be {type_name(Type(dtype))}, not {type_name(value.type)}")


def _tensor(value_type: ValueType) -> Type:
    if isinstance(value_type, Container):
        raise Fail(f"it needs a tensor where it has {type_name(value_type)}")
    return value_type


def _size(tensor: Type, axis: int) -> Dimension:
    return None if tensor.shape is None else tensor.shape[axis]


def _with_axis(tensor: Type, axis: int, size: Dimension) -> Type:
    if tensor.shape is None:
        return tensor
    axis = checked_axis(axis, len(tensor.shape) + 1)
    return Type(tensor.dtype, (*tensor.shape[:axis], size, *tensor.shape[axis:]))


def _without_axis(tensor: Type, axis: int) -> Type:
    if tensor.shape is None:
        return tensor
    axis = checked_axis(axis, len(tensor.shape))
    return Type(tensor.dtype, tensor.shape[:axis] + tensor.shape[axis + 1 :])
