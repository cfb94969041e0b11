"""Keys under which nodes that do the same are equal."""

from collections.abc import Hashable

import numpy as np

from arrayort.graph.ir import Node


def operation_key(node: Node) -> Hashable:
    """All but the node's inputs. It must have no bodies."""
    attributes = frozenset((name, exact_key(attribute)) for name, attribute in node.attributes.items())
    outputs = tuple(bool(value.name) for value in node.outputs)
    return node.domain, node.op_type, node.opset, node.layout, outputs, attributes


def exact_key(item: object) -> Hashable:
    """Unlike `==`, this tells 0.0 from -0.0 and finds NaN equal to itself."""
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tobytes()
    # A tuple holds items of one type. Those of a tree ensemble are too many to visit one by one.
    if isinstance(item, tuple) and item and isinstance(item[0], np.ndarray):
        return tuple(map(exact_key, item))
    return repr(item)
