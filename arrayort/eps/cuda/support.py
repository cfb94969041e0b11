"""What the GPU can run."""

from arrayort.array.dtypes import FLOAT_TYPES
from arrayort.compiler.untraceable import DTYPES
from arrayort.eps import Node
from arrayort.graph.types import Container, ValueType


def refusal(node: Node) -> str | None:
    """Why no kernel on the GPU takes the node, if that is so."""
    if node.domain == "ai.onnx.ml":
        return "classic models keep their tables on the host"
    values = [*filter(None, node.operands), *(value for value in node.outputs if value.name or value.users)]
    return next(filter(None, (_type_refusal(value.type) for value in values)), None)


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
    return None if value_type.dtype in DTYPES else f"the GPU has no arrays of {value_type.dtype}"
