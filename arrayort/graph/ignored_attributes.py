"""Unknown attributes that ONNX Runtime accepts, and that published models therefore have."""

import warnings
from collections.abc import Collection

from arrayort.graph.ir import Node
from arrayort.graph.operators import NEWEST_OPSET, find_schema
from arrayort.ops import registry
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN

_PRIVATE_PREFIX = "__"
# By domain, the operators whose attributes ONNX Runtime does not check.
_UNCHECKED = {
    "": {
        "Affine",
        "Constant",
        "Crop",
        "DynamicSlice",
        "ImageScaler",
        "LayerNormalization",
        "ParametricSoftplus",
        "Scale",
        "ScaledTanh",
        "SimplifiedLayerNormalization",
    },
    CONTRIB_DOMAIN: {"BiasDropout"},
}


def ignored_attributes(node: Node, names: Collection[str]) -> list[str]:
    """The attributes among `names` that are unknown but tolerated. Warns about them."""
    is_unchecked = node.op_type in _UNCHECKED.get(node.domain, ())
    suspects = [name for name in names if is_unchecked or name.startswith(_PRIVATE_PREFIX)]
    if not suspects:
        return []
    opset = NEWEST_OPSET if node.op_type == "Constant" else node.opset  # Accept every form of Constant in any opset.
    if schema := find_schema(node.domain, node.op_type, opset):
        ignored = [name for name in suspects if name not in schema.attributes]
    elif definition := registry.find(node.domain, node.op_type, node.opset):
        ignored = definition.unknown_attributes(suspects)
    else:
        ignored = suspects
    if ignored:
        warnings.warn(f"{node.op_type} has no attributes {ignored}; they are ignored, as in ONNX Runtime", stacklevel=2)
    return ignored
