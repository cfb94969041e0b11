"""Packs constant weights at load."""

from collections.abc import Hashable

import numpy as np

from arrayort.eps.cpu.lowering.registry import Lowering
from arrayort.eps.cpu.region import evaluate
from arrayort.eps.cpu.resources import Resources
from arrayort.graph.ir import Node, Value


class Packer:
    """Packs a weight once, however many nodes use it."""

    def __init__(self, shared: Resources) -> None:
        self._shared = shared
        self._packed: dict[Hashable, Value] = {}  # By identities, which differ as all weights lived at one time.

    def arguments(self, node: Node, lowering: Lowering, signature: int) -> list[Value | None]:
        """The packed weights, or None if they are packed in each run, then the node's inputs.

        The node lets go of what was packed, so that a load never holds many weights in both forms.
        """
        weights = [node.input(position) for position in lowering.weights]
        if lowering.pack is None or any(weight is not None and weight.constant is None for weight in weights):
            return [None, *node.inputs]
        key = (signature, *map(id, weights))
        if key not in self._packed:
            arrays = [None if weight is None else weight.constant for weight in weights]
            try:
                self._packed[key] = Value.of("packed", evaluate(lowering.pack, arrays, signature, self._shared))
            except Exception:  # The weights are malformed. In a run the operator's checks come first, and say how.
                return [None, *node.inputs]
        node.inputs = [_shape_only(v) if v and at in lowering.weights else v for at, v in enumerate(node.inputs)]
        for weight in set(filter(None, weights)) - set(node.inputs):
            del weight.users[node]
        return [self._packed[key], *node.inputs]


def _shape_only(weight: Value) -> Value:
    assert weight.constant is not None
    return Value.of(weight.name, np.broadcast_to(np.zeros((), weight.dtype), weight.constant.shape))
