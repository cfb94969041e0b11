"""What each com.microsoft.nchwc node may have."""

from typing import NamedTuple

from arrayort.errors import InvalidGraph
from arrayort.graph.ir import Node

NCHWC_DOMAIN = "com.microsoft.nchwc"


class _Signature(NamedTuple):
    attributes: dict[str, type]
    least_inputs: int = 1
    most_inputs: int = 1


_WINDOW = {"auto_pad": str, "dilations": tuple, "kernel_shape": tuple, "pads": tuple, "strides": tuple}
_SIGNATURES = {
    "AveragePool": _Signature(_WINDOW | {"ceil_mode": int, "count_include_pad": int}),
    "Conv": _Signature(_WINDOW | {"group": int, "activation": str, "activation_params": tuple}, 2, 4),
    "GlobalAveragePool": _Signature({}),
    "GlobalMaxPool": _Signature({}),
    "MaxPool": _Signature(_WINDOW | {"ceil_mode": int, "storage_order": int}),
    "ReorderInput": _Signature({"channels_last": int}),
    "ReorderOutput": _Signature({"channels": int, "channels_last": int}),
    "Upsample": _Signature({"coordinate_transformation_mode": str, "mode": str, "scales": tuple}),
}


def is_nchwc(node: Node) -> bool:
    return node.domain == NCHWC_DOMAIN and node.op_type in _SIGNATURES


def check_signature(node: Node) -> None:
    types, least, most = _SIGNATURES[node.op_type]
    if not least <= len(node.inputs) <= most or None in node.inputs[:least] or len(node.outputs) != 1 or node.bodies:
        raise InvalidGraph(f"it takes {least} to {most} inputs, of which {least} are required, and has one output")
    for name, value in node.attributes.items():
        if name not in types:
            raise InvalidGraph(f"{name!r} is not one of its attributes, which are {sorted(types)}")
        if not isinstance(value, types[name]):
            raise InvalidGraph(f"attribute {name!r} cannot be {type(value).__name__}")
        if isinstance(value, tuple) and value and isinstance(value[0], str):
            raise InvalidGraph(f"attribute {name!r} cannot be a list of strings")
