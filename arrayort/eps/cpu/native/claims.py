"""The native path's part of the CPU provider's capability."""

from functools import partial

from arrayort.eps import Claim, Offer
from arrayort.eps.cpu.native.grouping import native_regions
from arrayort.eps.cpu.native.region import Region, Resources
from arrayort.eps.cpu.native.stage.target import host_target
from arrayort.eps.cpu.native.weights import Packer


class NativePath:
    """One for a session, so that a graph and the bodies within it share their workspaces."""

    def __init__(self, threads: int) -> None:
        self._shared = Resources(host_target(), threads)

    def claims(self, offer: Offer) -> list[Claim]:
        packer, claims = Packer(self._shared.target, self._shared.threads), []
        for units in native_regions(offer):
            kernels = {node: unit.kernel for unit in units for node in unit.nodes}
            inputs, outputs = offer.boundary(kernels)
            build = partial(Region, units, inputs, outputs, packer, self._shared)
            claims.append(Claim(list(kernels), inputs, outputs, build, kernels))
        return claims
