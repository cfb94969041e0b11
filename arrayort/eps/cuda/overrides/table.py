"""The CUDA provider's overrides, by the function that each replaces."""

from collections.abc import Callable
from typing import Any

from arrayort.compiler.module import COMMON_OVERRIDES
from arrayort.ops.registry import F

OVERRIDES: dict[Any, Callable[..., Any]] = dict(COMMON_OVERRIDES)
# For definitions that cannot be traced. These get the compiler, and then the function's arguments as CuPy's arrays.
EAGER_OVERRIDES: dict[Any, Callable[..., Any]] = {}


def overrides(function: Callable[..., Any], table: dict[Any, Callable[..., Any]] = OVERRIDES) -> Callable[[F], F]:
    def register(override: F) -> F:
        table[function] = override
        return override

    return register
