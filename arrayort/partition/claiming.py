"""Offers one graph's nodes to the providers in priority order, and grants the claims that keep the contract."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest
from typing import cast

from arrayort import errors
from arrayort.eps.contract import Claim
from arrayort.eps.devices import HOST_DEVICE
from arrayort.eps.registry import ActiveProvider
from arrayort.errors import EPFail, blaming, message_of
from arrayort.graph.ir import CycleError, DataLayout, Graph, Node
from arrayort.graph.operators import refuse_undefined
from arrayort.partition.layout import convert_to_channels_last, wants_channels_last
from arrayort.partition.offer import GraphOffer, in_running_order
from arrayort.partition.results import with_checked_results
from arrayort.partition.shape_arithmetic import shape_arithmetic

_UNCLAIMED = "it was not claimed"


class Claiming:
    """Asks each provider in turn. Afterwards `claims` has the granted claims, in an order in which they can run."""

    def __init__(self, graph: Graph, providers: Sequence[ActiveProvider], is_trial: bool) -> None:
        self._graph, self._is_trial = graph, is_trial
        self._owners: dict[Node, Claim] = {}
        self.provider_of: dict[Claim, ActiveProvider] = {}
        self.reasons: dict[Node, dict[str, str]] = defaultdict(dict)
        self.added: set[Node] = set()  # The nodes that changes of layout have added.
        self._tags = chain(["nhwc"], map("nhwc{}".format, count(2)))  # Each conversion ends its values' names anew.
        self.shape_arithmetic: set[Node] = set()
        for provider, following in zip_longest(providers, providers[1:]):
            with blaming(provider.name):
                self._hear(provider, following)
        refuse_undefined((node for node in self._free() if not node.is_defined), self.reasons)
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
        for claim in claims:
            if claim.is_tentative and claim.nodes[0] in self._owners and (failure := self._confirm(claim, active)):
                reasons |= dict.fromkeys(claim.nodes, failure)
        for node, reason in (dict.fromkeys(self._free(), _UNCLAIMED) | reasons).items():
            if node.is_defined or active.is_plugin:
                self.reasons[node][active.name] = reason

    def _confirm(self, claim: Claim, active: ActiveProvider) -> str | None:
        """Compiles a tentative claim. If that fails, frees its nodes for later providers and returns the reason."""
        if self._is_trial or (claim.device or active.default_device).device.is_virtual:
            return None
        try:
            with active.provider.run_scope():
                kernel = claim.compile()
        except Exception as error:
            for node in claim.nodes:
                del self._owners[node]
            reason = f"its group failed to compile: {' '.join(message_of(error).split()) or type(error).__name__}"
            warnings.warn(f"{active.name} hands back {claim.nodes[0].label}, as {reason}", stacklevel=2)
            return reason
        compiled = replace(claim, compile=lambda: kernel)
        self.provider_of[compiled] = self.provider_of.pop(claim)
        self._owners |= dict.fromkeys(claim.nodes, compiled)
        return None

    def _convert_for(
        self, active: ActiveProvider, following: ActiveProvider | None
    ) -> tuple[set[Node], dict[Node, str]]:
        """Puts nodes in NHWC, if `active` prefers that layout.

        Returns the nodes that were converted for `active`, and its reasons for declining the nodes that were
        converted for the fallback provider.
        """
        if active.provider.preferred_layout != DataLayout.NHWC:
            return set(), {}
        wanted, reasons = set(self._free()), dict[Node, str]()
        if not active.provider.is_fallback:  # Only the nodes that the provider would claim are worth converting.
            claims, reasons = self._ask(active, ())
            wanted = {node for claim in claims for node in claim.nodes}
        chosen = {node for node in self._free() if node in wanted and wants_channels_last(active.provider, node)}
        if not chosen:
            return set(), {}
        left = []
        if following and following.provider.is_fallback and following.provider.preferred_layout == DataLayout.NHWC:
            # The fallback's nodes are converted too, or a pair of transposes would stay wherever the two meet.
            left = [
                node for node in self._free() if node not in wanted and wants_channels_last(following.provider, node)
            ]
        self.added |= convert_to_channels_last(self._graph, {*chosen, *left}, self._owners, next(self._tags))
        return chosen, {node: reasons.get(node, _UNCLAIMED) for node in left}

    def _ask(self, active: ActiveProvider, converted: Collection[Node]) -> tuple[list[Claim], dict[Node, str]]:
        undefined = [node for node in self._free() if not (active.is_plugin or node.is_defined)]
        withheld = dict.fromkeys(undefined, "arrayort has no definition of it")
        if not active.provider.is_fallback:
            self.shape_arithmetic = shape_arithmetic(self._graph)
            for node in self._free():
                if node in self.shape_arithmetic:
                    withheld[node] = "shape arithmetic stays on the host"
                elif node.layout is DataLayout.NHWC and node not in converted:
                    withheld[node] = "it is in an earlier provider's layout"
        offer = GraphOffer(self._graph, [node for node in self._free() if node not in withheld], self._owners)
        offer.shape_arithmetic = [node for node in withheld if node in self.shape_arithmetic]
        offer.devices = active.devices or [HOST_DEVICE]
        available, answer = {*offer.nodes, *offer.shape_arithmetic}, active.provider.capability(offer)
        if not isinstance(answer, Iterable):
            raise EPFail(f"capability must return or yield claims, not {answer!r}")
        claims = list(answer)
        for claim in claims:
            _check(claim, available, offer, active)
        if active.is_plugin:
            claims = [with_checked_results(claim, set(offer.boundary(claim.nodes)[1]), active) for claim in claims]
        return claims, offer.reasons | withheld

    def _revoke_cycles(self, active: ActiveProvider) -> list[Node]:
        """Takes back each group that would need its own results, and returns its nodes, for later providers."""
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
    """Raises EPFail if the claim breaks the contract. Takes its nodes out of `available`."""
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
