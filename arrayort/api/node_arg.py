"""How a session describes its inputs and outputs. Pickles of a NodeArg name this module, so it must stay."""

from dataclasses import dataclass

from arrayort.graph.interface import Port
from arrayort.graph.types import type_name
from arrayort.ops.registry import Dimension


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output of a model."""

    name: str
    type: str  # Such as "tensor(float)" or "seq(map(int64,tensor(float)))".
    shape: list[Dimension]  # Empty for a scalar, a sequence or a map, and where the rank is unknown.


def node_arg(port: Port) -> NodeArg:
    return NodeArg(port.name, type_name(port.type), list(port.shape or ()))
