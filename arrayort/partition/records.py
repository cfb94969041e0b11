"""Which provider runs each node, and why. The records hold no weights, so they can outlive the graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from arrayort.compiler.reporting import Note
from arrayort.eps.devices import OrtEpDevice
from arrayort.graph.ir import DataLayout
from arrayort.graph.provenance import Origin


@dataclass(frozen=True, eq=False)
class Assignment:
    """Where one node of the optimised graph runs."""

    name: str
    op_type: str
    origins: tuple[Origin, ...]
    provider: str
    device: OrtEpDevice | None  # None if the provider has no devices.
    note: Note
    refusals: Mapping[str, str]  # By provider: why it had left the node, at the time of the claim.
    claim: int  # The claim's place in the running order. Nodes of one claim run as one step.
    layout: DataLayout
    is_added: bool  # Whether a change of layout added the node.
    is_shape_arithmetic: bool  # Whether the node computes only with sizes, and so was kept on the host.
    computes: bool  # False for a node that only measures or rearranges a tensor.
    is_on_fallback: bool  # Whether its provider is the one that takes what others leave.
    is_defined: bool  # Whether arrayort has the operator. If not, only a plugin can run the node.

    @property
    def kernel(self) -> str:
        return self.note.kernel

    @property
    def declined(self) -> Mapping[str, str]:
        """By provider, why it left the node. The provider that took the node may say why it has no tuned kernel."""
        return self.refusals if self.note.reason is None else {**self.refusals, self.provider: self.note.reason}


@dataclass(frozen=True)
class Transfer:
    """A copy between memories."""

    value: str
    source: OrtEpDevice
    target: OrtEpDevice
    at_load: bool  # True for a weight, which is copied once. Other values are copied in each run.
    before_claim: int


@dataclass
class Records:
    """In running order, with each body before its node."""

    assignments: list[Assignment] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)  # Every node of the model, in the model's order.
    inputs: dict[str, OrtEpDevice] = field(default_factory=dict)  # Where each is read.
    outputs: dict[str, OrtEpDevice] = field(default_factory=dict)  # Where each is computed.

    def principals(self) -> dict[Origin, Assignment]:
        """Where each of the model's nodes runs. For a node that became several, the last that computes counts."""
        ranked = sorted((a for a in self.assignments if not a.is_added), key=lambda a: a.computes)
        return {origin: assignment for assignment in ranked for origin in assignment.origins}
