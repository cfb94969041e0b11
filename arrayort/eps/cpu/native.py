"""The compiler of a session's CPU provider, and its claims."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from arrayort.array.protocol import Array
from arrayort.compiler.compiling import Compilation
from arrayort.compiler.grouping import Selection
from arrayort.compiler.operations import Operation
from arrayort.compiler.recording import Recording
from arrayort.compiler.session import Compiler
from arrayort.eps import Claim, Offer
from arrayort.eps.cpu.memory import address_of
from arrayort.eps.cpu.options import CpuOptions
from arrayort.eps.cpu.overrides import OVERRIDES
from arrayort.eps.cpu.overrides.sequential import eager_module
from arrayort.eps.cpu.pool import POOL
from arrayort.eps.cpu.recorder import CpuRecorder, Settings
from arrayort.eps.cpu.replay import CpuReplay
from arrayort.eps.cpu.staging.kernel import Kernel, load_together
from arrayort.eps.cpu.staging.target import host_target
from arrayort.eps.cpu.workspaces import Workspaces


class NativeCompiler(Compiler):
    name, overrides = "native", OVERRIDES

    def __init__(self, threads: int, options: CpuOptions) -> None:
        super().__init__()
        self._settings = Settings(host_target(), threads, options.bfloat16, options.winograd)
        self._policy, self._workspaces = options.policy, Workspaces(keeps=options.arena)
        # Only the run scope stops spinning workers, and a direct call skips the run scope.
        self._allows_direct = not options.stops_spinning
        self.release_memory, self.stop_spinning = self._workspaces.release, POOL.stop_spinning

    def recorder(self, tables: dict[Hashable, Array]) -> CpuRecorder:
        return CpuRecorder(self._settings, tables)

    def load_kernels(self, kernels: Sequence[Kernel]) -> None:
        load_together(kernels, self._settings.threads)

    def replay(self, recording: Recording) -> CpuReplay:
        return CpuReplay(recording, self._settings.threads, self._policy, self._workspaces, self._allows_direct)

    def eagerly(self, operation: Operation) -> Callable[..., Sequence[Any]]:
        return partial(operation.on_numpy, xp=eager_module(self._settings.target))

    def address_of(self, array: Array) -> int:
        return address_of(array)

    def claims(self, offer: Offer) -> list[Claim]:
        """Claims the offered nodes that can be traced, and declines the others."""
        selection, exported, claims = Selection(offer.nodes), set(offer.boundary(offer.nodes)[1]), []
        for node, reason in selection.reasons.items():
            offer.decline(node, reason)
        for nodes in offer.groups(selection.compiled):
            inputs, outputs = offer.boundary(nodes)
            compilation = Compilation(self, nodes, selection, outputs)
            kernel = partial(compilation.kernel, inputs, exported)
            claims.append(Claim(compilation.nodes, inputs, outputs, kernel, notes=compilation.notes))
        return claims
