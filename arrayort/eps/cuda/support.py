"""What the GPU can run, what of that a graph can replay, and which inputs are read on the host."""

from collections.abc import Collection

from arrayort.array.dtypes import BOOL, FLOAT_TYPES, INTEGER_TYPES
from arrayort.eps import Kind, Node, Value
from arrayort.graph.types import Container, ValueType

_DTYPES = {BOOL, *INTEGER_TYPES, *FLOAT_TYPES}
# Inputs that stay arrays in the definition, which yet reads their values.
_ALSO_ON_HOST = {"Range": {0}, "GroupQueryAttention": {5, 16}, "SparseAttention": {8}}
# They wait for the GPU, or call a library that CuPy cannot capture.
_UNREPLAYABLE = frozenset(
    (
        *("Compress", "GroupedMatMul", "LongformerAttention", "NonMaxSuppression", "NonZero", "RoiAlign"),
        *("DFT", "Det", "Einsum", "STFT", "TopK"),
    )
)
_SORTING_REDUCTIONS = ("mul", "max", "min")


def _values(node: Node) -> list[Value]:
    return [*filter(None, node.operands), *(value for value in node.outputs if value.name or value.users)]


def refusal(node: Node) -> str | None:
    """Why no kernel on the GPU takes the node, if that is so."""
    if node.domain == "ai.onnx.ml":
        return "classic models keep their tables on the host"
    return next(filter(None, (_type_refusal(value.type) for value in _values(node))), None)


def nondeterminism(node: Node) -> str | None:
    """Why the node's results may vary between runs on the GPU, if they may."""
    is_ordered = node.op_type.startswith("Scatter") and node.attributes.get("reduction") in ("add", "mul", "mean")
    if is_ordered and node.outputs[0].dtype in FLOAT_TYPES:
        return "the GPU combines the updates in a varying order, which use_deterministic_compute forbids"
    return None


def _type_refusal(value_type: ValueType) -> str | None:
    if isinstance(value_type, Container):
        return "maps stay on the host" if value_type.kind == "map" else _type_refusal(value_type.element)
    if value_type.dtype is None:
        return "its element types are not known at load"
    if value_type.dtype.hasobject:
        return "strings stay on the host"
    return None if value_type.dtype in _DTYPES else f"the GPU has no arrays of {value_type.dtype}"


def host_inputs(node: Node) -> frozenset[int]:
    """The positions of those that the definition reads."""
    positions = node.definition.host_inputs.union(_ALSO_ON_HOST.get(node.op_type, ()))
    return frozenset(position for position in positions if position < len(node.operands))


def can_replay(node: Node, on_gpu: Collection[Node]) -> bool:
    """Whether its launches follow from the shapes of its inputs and from values that are on the host beforehand."""
    read = filter(None, map(node.input, host_inputs(node)))
    return not (
        node.bodies
        or node.op_type in _UNREPLAYABLE
        or node.definition.kind is Kind.RANDOM
        or node.attributes.get("reduction") in _SORTING_REDUCTIONS
        or any(value.container for value in _values(node))
        or any(value.producer in on_gpu for value in read)
    )
