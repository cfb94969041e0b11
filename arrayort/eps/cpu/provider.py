"""The CPU provider: native regions where tuned kernels apply, and each operator's definition on NumPy for all else."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from arrayort.array.host import HOST
from arrayort.eps import Claim, DataLayout, ExecutionProvider, Offer, claim_definition
from arrayort.eps.cpu.options import CpuOptions
from arrayort.eps.cpu.threads import blas_limited_to, usable_threads

if TYPE_CHECKING:
    from arrayort.eps.cpu.claims import NativePath

# The native kernels that put a pixel's channels in one vector.
_CHANNELS_LAST = frozenset(
    ("Conv", "ConvInteger", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
)


@cache
def _native_path() -> "type[NativePath] | None":
    try:
        from arrayort.eps.cpu import claims, pool  # Pure NumPy never loads LLVM.

        pool.prepare()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(
            f"arrayort cannot compile kernels here, so it will use NumPy, which is slower: {error}", stacklevel=2
        )
        return None
    return claims.NativePath


class CpuProvider(ExecutionProvider):
    def __init__(self, given: Mapping[str, str]) -> None:
        options = CpuOptions.parsed(given)
        self._threads, self._native = usable_threads(options.threads), None
        self._limits_blas = self._threads < (os.cpu_count() or 1)
        if options.native and (native_path := _native_path()):
            self._native, self.preferred_layout = (
                native_path(self._threads, bfloat16=options.bfloat16, winograd=options.winograd),
                DataLayout.NHWC,
            )

    @property
    def unwanted_rewrites(self) -> list[str]:
        """Those that would only undo what a native kernel is for, or that need one to pay."""
        return ["dequantized_weights"] if self._native else ["IntegerArithmetic"]

    def capability(self, offer: Offer) -> list[Claim]:
        claims = self._native.claims(offer) if self._native else []
        native = {node for claim in claims for node in claim.nodes}
        return claims + [claim_definition(node, HOST, "numpy") for node in offer.nodes if node not in native]

    def should_convert_data_layout_for_op(self, domain: str, op_type: str, target_layout: DataLayout) -> bool:
        return not domain and op_type in _CHANNELS_LAST

    def run_scope(self) -> AbstractContextManager[object]:
        # NaN and infinity are results like any other.
        return self._with_fewer_blas_threads() if self._limits_blas else np.errstate(all="ignore")

    @contextmanager
    def _with_fewer_blas_threads(self) -> Iterator[None]:
        with np.errstate(all="ignore"), blas_limited_to(self._threads):
            yield
