"""Offers one graph's nodes to the providers in priority order, and grants the claims that keep the contract."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, count, zip_longest
from typing import cast

from arrayort import errors
from arrayort.eps.contract import Claim
from arrayort.eps.devices import CPU, HOST_DEVICE
from arrayort.eps.registry import BUILT_IN, ActiveProvider
from arrayort.errors import EPFail, blaming
from arrayort.graph.ir import CycleError, DataLayout, Graph, Node
from arrayort.partition.layout import convert_to_channels_last, wants_channels_last
from arrayort.partition.offer import GraphOffer, in_running_order
from arrayort.partition.results import with_checked_results
from arrayort.partition.shape_arithmetic import shape_arithmetic

_UNCLAIMED = "it was not claimed"


class Claiming:
    """Its result is `claims`, in an order in which they can run."""

    def __init__(self, graph: Graph, providers: Sequence[ActiveProvider]) -> None:
        self._graph = graph
        self._owners: dict[Node, Claim] = {}
        self.provider_of: dict[Claim, ActiveProvider] = {}
        self.reasons: dict[Node, dict[str, str]] = defaultdict(dict)
        self.added: set[Node] = set()  # By changes of layout.
        self._tags = chain(["nhwc"], map("nhwc{}".format, count(2)))  # So that no two values get one name.
        self.shape_arithmetic: set[Node] = set()
        for provider, following in zip_longest(providers, providers[1:]):
            with blaming(provider.name):
                self._hear(provider, following)
        if left := [f"{node.label} {self.reasons[node] or ''}".strip() for node in self._free()]:
            raise errors.NotImplemented(f"no provider can run {'; '.join(left)}")
        self.claims = cast(list[Claim], in_running_order(graph, self._owners))

    def _free(self) -> list[Node]:
        return [node for node in self._graph.nodes if node not in self._owners]

    def _hear(self, active: ActiveProvider, following: ActiveProvider | None) -> None:
        converted, passed_on = self._convert_for(active, following)
        claims, reasons = self._ask(active, converted)
        reasons |= passed_on
        for claim in claims:
            self.provider_of[claim] = active
            self._owners |= dict.fromkeys(claim.nodes, claim)
        if any(len(claim.nodes) > 1 for claim in claims):
            reasons |= dict.fromkeys(self._revoke_cycles(active), "its group would make a cycle")
        for node, reason in (dict.fromkeys(self._free(), _UNCLAIMED) | reasons).items():
            self.reasons[node][active.name] = reason

    def _convert_for(
        self, active: ActiveProvider, following: ActiveProvider | None
    ) -> tuple[set[Node], dict[Node, str]]:
        """Returns the nodes converted for `active`, and its reasons for leaving those converted for the CPU."""
        if active.provider.preferred_layout != DataLayout.NHWC:
            return set(), {}
        wanted, reasons = set(self._free()), dict[Node, str]()
        if active.name != CPU:  # Which takes all. For another, only what it would take is worth converting.
            claims, reasons = self._ask(active, ())
            wanted = {node for claim in claims for node in claim.nodes}
        chosen = {node for node in self._free() if node in wanted and wants_channels_last(active.provider, node)}
        if not chosen:
            return set(), {}
        left = []
        if following and following.name == CPU and following.provider.preferred_layout == DataLayout.NHWC:
            # Converted now, or the two providers would undo each other's transposes wherever they meet.
            left = [
                node for node in self._free() if node not in wanted and wants_channels_last(following.provider, node)
            ]
        self.added |= convert_to_channels_last(self._graph, {*chosen, *left}, self._owners, next(self._tags))
        return chosen, {node: reasons.get(node, _UNCLAIMED) for node in left}

    def _ask(self, active: ActiveProvider, converted: Collection[Node]) -> tuple[list[Claim], dict[Node, str]]:
        withheld: dict[Node, str] = {}
        if active.name != CPU:
            self.shape_arithmetic = shape_arithmetic(self._graph)
            for node in self._free():
                if node in self.shape_arithmetic:
                    withheld[node] = "shape arithmetic stays on the host"
                elif node.layout is DataLayout.NHWC and node not in converted:
                    withheld[node] = "it is in an earlier provider's layout"
        offer = GraphOffer(self._graph, [node for node in self._free() if node not in withheld], self._owners)
        offer.shape_arithmetic = [node for node in withheld if node in self.shape_arithmetic]
        available, answer = {*offer.nodes, *offer.shape_arithmetic}, active.provider.capability(offer)
        if not isinstance(answer, Iterable):
            raise EPFail(f"capability must return or yield claims, not {answer!r}")
        claims = list(answer)
        for claim in claims:
            _check(claim, available, offer, active)
        if active.name not in BUILT_IN:
            claims = [with_checked_results(claim, set(offer.boundary(claim.nodes)[1]), active) for claim in claims]
        return claims, offer.reasons | withheld

    def _revoke_cycles(self, active: ActiveProvider) -> list[Node]:
        """The nodes of a group that waits for itself go on to later providers."""
        revoked: list[Node] = []
        while True:
            try:
                in_running_order(self._graph, self._owners)
                return revoked
            except CycleError as cycle:
                own = [atom for atom in cycle.members if self.provider_of.get(atom) is active and len(atom.nodes) > 1]
                for node in own[-1].nodes:
                    del self._owners[node]
                    revoked.append(node)


def _check(claim: Claim, available: set[Node], offer: GraphOffer, active: ActiveProvider) -> None:
    """Also takes the claim's nodes out of `available`."""
    if not isinstance(claim, Claim) or not claim.nodes:
        raise EPFail(f"capability must give claims of one or more nodes, not {claim!r}")
    for node in claim.nodes:
        if not isinstance(node, Node):
            raise EPFail(f"a claim's nodes must be from `offer.nodes`, not {node!r}")
        if node not in available:
            raise EPFail(f"it claimed {node.label}, which was not offered or is already taken")
        if node.bodies and (len(claim.nodes) > 1 or list(claim.inputs) != node.inputs):
            raise EPFail(f"{node.label} has bodies, so it must be claimed alone and with its own inputs")
        available.remove(node)
    first, (read, needed) = claim.nodes[0], offer.boundary(claim.nodes)
    if wrong := set(read) ^ {value for value in claim.inputs if value is not None and value.constant is None}:
        raise EPFail(f"the inputs of the claim on {first.label} are wrong about {sorted(v.name for v in wrong)}")
    written = {value for node in claim.nodes for value in node.outputs}
    if wrong := set(needed).difference(claim.outputs) | set(claim.outputs) - written:
        raise EPFail(f"the outputs of the claim on {first.label} are wrong about {sorted(v.name for v in wrong)}")
    for devices, values in ((claim.input_devices, claim.inputs), (claim.output_devices, claim.outputs)):
        if stray := [position for position in devices if position not in range(len(values))]:
            raise EPFail(f"the claim on {first.label} names devices for {stray}, which are not among its positions")
    for device in (claim.device, *claim.input_devices.values(), *claim.output_devices.values()):
        if device is not None and device is not HOST_DEVICE and device not in (HOST_DEVICE, *active.devices):
            raise EPFail(f"the claim on {first.label} names a device that the provider was not given: {device}")
