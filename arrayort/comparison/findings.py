"""What a comparison found, as plain data. docs/compare.md describes the fields."""

from dataclasses import dataclass, field
from enum import StrEnum

from arrayort.comparison.differences import Difference

LISTED_NODES = 4  # A longer list is counted, and its ends are named.


class Status(StrEnum):
    REFERENCE = "reference"
    AGREES = "agrees"
    DIFFERS = "differs"
    FAILED = "failed"
    UNAVAILABLE = "unavailable"
    IDLE = "took no node"
    NOT_COMPARED = "not compared"  # As the reference gave no results.


class Cause(StrEnum):
    FAULTY_NODE = "faulty node"
    FUSED_KERNEL = "faulty fused kernel"
    ROUNDING = "accumulated rounding"
    RANDOM = "random numbers"


@dataclass(frozen=True)
class Divergence:
    cause: Cause
    provider: str
    node: str
    op_type: str
    difference: Difference | None = None  # Of the node's result.
    nodes: list[str] = field(default_factory=list)  # All that are wrong alone, or those that are wrong together.
    first_diverging: str = ""  # It comes before `node` if rounding passed the tolerance before the fault.
    kernel: str = ""
    flipped_step: bool = False  # Whether the rounding has moved a quantised value to the next step.

    def __str__(self) -> str:
        node = f"{self.op_type} node '{self.node}'" + f" ({self.kernel})" * bool(self.kernel)
        match self.cause:
            case Cause.FAULTY_NODE:
                story = f"{node} is wrong on {self.provider} even when it is given the reference's inputs."
                if self.nodes[1:]:
                    story += f" So are {_listed(self.nodes[1:])}."
                if self.first_diverging != self.node:
                    story += f" The first node that diverges is '{self.first_diverging}'."
            case Cause.FUSED_KERNEL:
                story = f"{node} is right alone, but wrong on {self.provider} in the group of {_listed(self.nodes)}."
            case Cause.ROUNDING if self.flipped_step:
                story = (
                    f"a quantiser's step flips on rounding in {node}: the providers round an activation to different "
                    "steps. No node is faulty; a quantised model needs a larger tolerance."
                )
            case Cause.ROUNDING:
                story = f"{node} is the first to diverge, but given the reference's inputs, every node is right."
            case Cause.RANDOM:
                story = f"{node} draws random numbers. Given the reference's, {self.provider} agrees."
        evidence = f" Its result '{self.difference.name}': {self.difference.detail}." if self.difference else ""
        return f"{self.cause.capitalize()}: {story}{evidence}"


@dataclass(frozen=True)
class ProviderResult:
    provider: str
    status: Status
    reason: str = ""  # Why it has no results, or why a difference was not traced.
    nodes_taken: int | None = None
    nodes_total: int | None = None
    outputs: list[Difference] = field(default_factory=list)
    divergence: Divergence | None = None

    @property
    def passed(self) -> bool:
        return self.status in (Status.REFERENCE, Status.AGREES)

    @property
    def explanation(self) -> str:
        return ". ".join(map(str, filter(None, (self.reason, self.divergence))))


def _listed(names: list[str]) -> str:
    if len(names) > LISTED_NODES:
        return f"{len(names):,} nodes from '{names[0]}' to '{names[-1]}'"
    return ", ".join(f"'{name}'" for name in names)
