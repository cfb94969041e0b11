"""ONNX Runtime's account of which provider took which nodes."""

from dataclasses import dataclass
from itertools import groupby

from arrayort.eps.hardware import OrtHardwareDevice
from arrayort.partition.records import Records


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


def assigned_subgraphs(records: Records) -> list[OrtEpAssignedSubgraph]:
    """A model node that rewrites spread over several steps is listed once, under the last step that computes."""
    principals, subgraphs = records.principals(), []
    for _, group in groupby(records.assignments, lambda assignment: assignment.claim):
        members = list(group)
        origins = [origin for member in members for origin in member.origins if principals.get(origin) is member]
        nodes = [OrtEpAssignedNode(origin.name, origin.domain, origin.op_type) for origin in origins]
        if nodes:
            device = members[0].device
            subgraphs.append(
                OrtEpAssignedSubgraph(members[0].provider, [device.device] if device else [], tuple(nodes))
            )
    return subgraphs
