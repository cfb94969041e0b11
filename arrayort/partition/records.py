"""What went where and why. These hold no weights, so they can outlive the graph."""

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
    refusals: Mapping[str, str]  # As they stood when it was claimed.
    claim: int  # Nodes of one number run as one step.
    layout: DataLayout
    is_added: bool  # By a change of layout.
    is_shape_arithmetic: bool  # Kept from other providers.
    computes: bool  # Else it only measures or rearranges.

    @property
    def kernel(self) -> str:
        return self.note.kernel

    @property
    def declined(self) -> Mapping[str, str]:
        """Reasons by provider. Its own provider's says why it got no tuned kernel."""
        return self.refusals if self.note.reason is None else {**self.refusals, self.provider: self.note.reason}


@dataclass(frozen=True)
class Transfer:
    """A copy between memories."""

    value: str
    source: OrtEpDevice
    target: OrtEpDevice
    at_load: bool  # As for a weight; else in each run.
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
        """Where each node of the model runs, if it does. Of several parts, the last one that computes counts."""
        ranked = sorted((a for a in self.assignments if not a.is_added), key=lambda a: a.computes)
        return {origin: assignment for assignment in ranked for origin in assignment.origins}
