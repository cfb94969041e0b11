"""Decides which nodes run natively, which of them share a kernel, and which share a call."""

from dataclasses import dataclass, field

from arrayort.eps import Kind, Node, Offer, Value
from arrayort.eps.chains import MOST_CHAIN_INPUTS, chain_inputs, private_producers
from arrayort.eps.cpu.chains import chain_expression, is_quantization
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lower


@dataclass(eq=False)
class Unit:
    """One kernel's worth of nodes: a head with its epilogue, or either alone.

    A head without a lowering computes on shapes and constants only. It runs once, on NumPy, while recording.
    """

    head: Node | None = None
    lowering: Lowering | None = None
    chain: list[Node] = field(default_factory=list)  # Elementwise, in topological order.

    @property
    def nodes(self) -> list[Node]:
        return [self.head, *self.chain] if self.head else self.chain

    @property
    def is_static(self) -> bool:
        return self.head is not None and self.lowering is None

    @property
    def kernel(self) -> str:
        return "native " + ("shape" if self.is_static else self.lowering.kernel if self.lowering else "elementwise")

    def needed_on_host(self) -> list[Value]:
        """The inputs whose values, and not only shapes, a recording depends on."""
        if self.head is None or self.head.definition.kind is Kind.SHAPE:
            return []
        if self.is_static:
            return self.head.present_inputs
        return [value for value in map(self.head.input, self.host_positions) if value is not None]

    @property
    def host_positions(self) -> list[int]:
        assert self.head is not None and self.lowering is not None
        return [*self.head.definition.host_inputs, *self.lowering.on_host]


def _is_static(node: Node, units: dict[Node, Unit]) -> bool:
    def is_known(value: Value) -> bool:
        return value.constant is not None or (value.producer in units and units[value.producer].is_static)

    if node.bodies:
        return False
    kind = node.definition.kind
    numeric = all(value.dtype is not None and not value.dtype.hasobject for value in node.outputs)
    return numeric and kind is not Kind.RANDOM and (kind is Kind.SHAPE or all(map(is_known, node.present_inputs)))


def _single_unit(node: Node, units: dict[Node, Unit]) -> Unit:
    if _is_static(node, units):
        return Unit(node)
    if node.definition.kind is Kind.ELEMENTWISE or is_quantization(node):
        if len(node.inputs) > MOST_CHAIN_INPUTS:
            raise Declined(f"it has more than {MOST_CHAIN_INPUTS} inputs")
        chain_expression([node], chain_inputs([node]))
        return Unit(chain=[node])
    unit = Unit(node, lower(node))
    for value in unit.needed_on_host():
        if value.producer in units and not units[value.producer].is_static:
            raise Declined(f"it needs the values of '{value.name}', which a native kernel computes")
    return unit


def _absorb_producers(root: Node, exported: set[Value], units: dict[Node, Unit], position: dict[Node, int]) -> None:
    """Grows the chain that ends in `root` backwards, over nodes whose results nothing else reads."""
    unit = units[root]
    for node in private_producers(unit.chain, position, exported):
        other = units[node]
        if other.head is None and len(chain_inputs([node, *unit.chain])) <= MOST_CHAIN_INPUTS:
            unit.chain.insert(0, node)
            units[node] = unit
        elif other.lowering and other.lowering.takes_epilogue and unit.head is None:
            unit.head, unit.lowering = node, other.lowering
            units[node] = unit


def native_regions(offer: Offer) -> list[list[Unit]]:
    """Groups of units that can each run as one call. The other nodes are declined."""
    units: dict[Node, Unit] = {}
    for node in offer.nodes:
        try:
            units[node] = _single_unit(node, units)
        except Declined as reason:
            offer.decline(node, str(reason))

    position, exported = {node: number for number, node in enumerate(units)}, set(offer.boundary(units)[1])
    for node in reversed(units):
        if units[node].chain == [node]:
            _absorb_producers(node, exported, units, position)
    # A unit goes with its last node. Nothing else reads the others, so they can wait.
    regions = ([units[node] for node in group if node is units[node].nodes[-1]] for group in offer.groups(units))
    return [region for region in regions if region]
