"""The CPU provider: the operators' definitions compiled to native code, and on NumPy where they cannot be traced."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from arrayort.array.host import HOST
from arrayort.eps import Claim, DataLayout, ExecutionProvider, Offer, claim_definition
from arrayort.eps.cpu.cores import full_cores
from arrayort.eps.cpu.options import CpuOptions
from arrayort.eps.cpu.threads import blas_limited_to, usable_threads

if TYPE_CHECKING:
    from arrayort.eps.cpu.native import NativeCompiler

# The operators whose native kernels put a pixel's channels in one vector.
_CHANNELS_LAST = frozenset(
    ("Conv", "ConvInteger", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
)


@cache
def _compiler_class() -> "type[NativeCompiler] | None":
    try:
        from arrayort.eps.cpu import native, pool  # Pure NumPy never loads LLVM.

        pool.prepare()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(
            f"arrayort cannot compile kernels here, so it will use NumPy, which is slower: {error}", stacklevel=2
        )
        return None
    return native.NativeCompiler


class CpuProvider(ExecutionProvider):
    is_fallback = True
    wanted_rewrites = ("IntegerArithmetic", "Float16Widening", "CountedSlices")

    def __init__(self, given: Mapping[str, str]) -> None:
        options = CpuOptions.parsed(given)
        # Workers that have affinities of their own are not confined to the caller's CPUs.
        threads = options.threads if options.policy.affinities else usable_threads(options.threads)
        self._stops_spinning = options.stops_spinning
        # BLAS's threads spin for tens of milliseconds after a product, and no call can tell them not to.
        self._blas_threads = 1 if options.stops_spinning or not options.policy.spin_ns else threads
        # Limiting BLAS costs time in each run, which is not worth spending only to keep BLAS off hyperthreads.
        cpus = os.cpu_count() or 1
        self._limits_blas = self._blas_threads < (cpus if options.threads else full_cores(frozenset(range(cpus))))
        self._native = None
        if options.native and (compiler_class := _compiler_class()):
            self._native, self.preferred_layout = compiler_class(threads, options), DataLayout.NHWC

    @property
    def unwanted_rewrites(self) -> list[str]:
        """Rewrites that would take work away from a native kernel, or that pay only with native kernels."""
        return ["dequantized_weights"] if self._native else ["IntegerArithmetic", "CountedSlices"]

    def capability(self, offer: Offer) -> list[Claim]:
        claims = self._native.claims(offer) if self._native else []
        native = {node for claim in claims for node in claim.nodes}
        return claims + [claim_definition(node, HOST, "numpy") for node in offer.nodes if node not in native]

    def should_convert_data_layout_for_op(self, domain: str, op_type: str, target_layout: DataLayout) -> bool:
        return not domain and op_type in _CHANNELS_LAST

    def release_memory(self) -> None:
        """Frees the workspaces that are kept for later runs."""
        if self._native:
            self._native.release_memory()

    def run_scope(self) -> AbstractContextManager[object]:
        # NaN and infinity are results like any other.
        return self._with_fewer_threads() if self._limits_blas else np.errstate(all="ignore")

    @contextmanager
    def _with_fewer_threads(self) -> Iterator[None]:
        with np.errstate(all="ignore"), blas_limited_to(self._blas_threads):
            yield
        if self._stops_spinning and self._native:
            self._native.stop_spinning()
