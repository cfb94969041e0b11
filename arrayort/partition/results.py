"""Checks what a plugin's kernels return, so that an error names the plugin and not the kernel that runs next."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import DType
from arrayort.eps.contract import Claim
from arrayort.eps.devices import HOST_MEMORY
from arrayort.eps.registry import ActiveProvider
from arrayort.errors import EPFail
from arrayort.graph.ir import Value
from arrayort.ops.registry import Kernel


class _Expected(NamedTuple):
    position: int
    dtype: DType
    is_on_host: bool
    label: str


def with_checked_results(claim: Claim, needed: Collection[Value], active: ActiveProvider) -> Claim:
    """The claim with a kernel that checks each of the `needed` outputs that is known to be a tensor."""

    def compile_checked() -> Kernel:
        device = claim.device or active.default_device
        expected = [
            _Expected(
                position,
                value.dtype,
                claim.output_devices.get(position, device).memory == HOST_MEMORY,
                f"{active.name}: the result '{value.name}' of {value.producer.label}",
            )
            for position, value in enumerate(claim.outputs)
            if value in needed and value.producer and value.dtype is not None and not value.container
        ]
        return _CheckedKernel(claim.compile(), expected)

    return replace(claim, compile=compile_checked)


class _CheckedKernel:
    def __init__(self, kernel: Kernel, expected: Sequence[_Expected]) -> None:
        if not callable(kernel):
            raise TypeError(f"a claim's `compile` must return a function, not {kernel!r}")
        self._kernel, self._expected = kernel, expected
        if hasattr(kernel, "timed"):
            self.timed = kernel.timed

    def __call__(self, *inputs: Any, **bodies: Any) -> Sequence[Any]:
        results = self._kernel(*inputs, **bodies)
        if not isinstance(results, list | tuple):
            return results  # The plan refuses results that are no list, and lists that are too short.
        results = list(results)
        for wanted in self._expected:
            if wanted.position < len(results):
                results[wanted.position] = _checked(results[wanted.position], wanted)
        return results


def _checked(result: Any, wanted: _Expected) -> Any:
    if wanted.is_on_host:
        if not hasattr(result, "__array__"):
            raise EPFail(f"{wanted.label} must be a NumPy array, not {type(result).__name__}")
        result = np.asanyarray(result)  # NumPy's own functions give scalars for rank 0.
    if isinstance(dtype := getattr(result, "dtype", None), np.dtype) and dtype != wanted.dtype:
        raise EPFail(f"{wanted.label} must be {wanted.dtype}, not {dtype}")
    return result
