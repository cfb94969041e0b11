"""ONNX Runtime's account of which provider took which nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from arrayort.eps.hardware import OrtHardwareDevice
from arrayort.partition.records import Assignment


@dataclass(frozen=True)
class OrtEpAssignedNode:
    """A node of the user's model."""

    name: str
    domain: str
    op_type: str


@dataclass(frozen=True)
class OrtEpAssignedSubgraph:
    """Nodes that run as one step."""

    ep_name: str
    hardware_devices: list[OrtHardwareDevice]
    _nodes: tuple[OrtEpAssignedNode, ...]

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return list(self._nodes)


def assigned_subgraphs(assignments: Sequence[Assignment]) -> list[OrtEpAssignedSubgraph]:
    """A node that rewrites have spread over several steps is listed with the last, which gives its result."""
    own = [assignment for assignment in assignments if not assignment.is_added]
    last = {origin: assignment for assignment in own for origin in assignment.origins}
    subgraphs = []
    for _, group in groupby(own, lambda assignment: assignment.claim):
        members = list(group)
        nodes = [OrtEpAssignedNode(o.name, o.domain, o.op_type) for a in members for o in a.origins if last[o] is a]
        if nodes:
            device = members[0].device
            subgraphs.append(
                OrtEpAssignedSubgraph(members[0].provider, [device.device] if device else [], tuple(nodes))
            )
    return subgraphs
