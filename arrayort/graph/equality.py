"""Keys that are equal for nodes which compute the same function."""

from collections.abc import Hashable

import numpy as np

from arrayort.graph.ir import Node


def operation_key(node: Node) -> Hashable:
    """A key for everything about a node except its inputs. The node must have no bodies."""
    attributes = frozenset((name, exact_key(attribute)) for name, attribute in node.attributes.items())
    outputs = tuple(bool(value.name) for value in node.outputs)
    return node.domain, node.op_type, node.opset, node.layout, outputs, attributes


def exact_key(item: object) -> Hashable:
    """Unlike `==`, this tells 0.0 from -0.0 and finds NaN equal to itself."""
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tobytes()
    # A tuple's items have one type, so only the first is tested: a tree ensemble has too many to visit.
    if isinstance(item, tuple) and item and isinstance(item[0], np.ndarray):
        return tuple(map(exact_key, item))
    return repr(item)
