"""The native path's part of the CPU provider's capability."""

from functools import partial

from arrayort.eps import Claim, Offer, Value
from arrayort.eps.cpu.grouping import Unit, native_regions
from arrayort.eps.cpu.options import CpuOptions
from arrayort.eps.cpu.pool import POOL
from arrayort.eps.cpu.recorder import Settings
from arrayort.eps.cpu.region import Region
from arrayort.eps.cpu.resources import Resources
from arrayort.eps.cpu.staging.target import host_target
from arrayort.eps.cpu.steps import ScriptWriter
from arrayort.eps.cpu.weights import Packer


class NativePath:
    """One for a session, so that a graph and the bodies within it share their workspaces."""

    def __init__(self, threads: int, options: CpuOptions) -> None:
        settings = Settings(host_target(), threads, options.bfloat16, options.winograd)
        self._shared = Resources(settings, options.policy, arena=options.arena)
        self.release_memory, self.stop_spinning = self._shared.workspaces.release, POOL.stop_spinning

    def claims(self, offer: Offer) -> list[Claim]:
        packer, exported, claims = Packer(self._shared), set(offer.boundary(offer.nodes)[1]), []

        def region(units: list[Unit], inputs: list[Value], outputs: list[Value]) -> Region:
            return Region(ScriptWriter(packer, self._shared).script(units, inputs, outputs, exported), self._shared)

        for units in native_regions(offer):
            kernels = {node: unit.kernel for unit in units for node in unit.nodes}
            inputs, outputs = offer.boundary(kernels)
            claims.append(Claim(list(kernels), inputs, outputs, partial(region, units, inputs, outputs), kernels))
        return claims
