"""The CPU provider's overrides, by the function that each replaces."""

from collections.abc import Callable
from typing import Any

from arrayort.compiler.module import COMMON_OVERRIDES
from arrayort.ops.registry import F

OVERRIDES: dict[Any, Callable[..., Any]] = dict(COMMON_OVERRIDES)


def overrides(function: Callable[..., Any]) -> Callable[[F], F]:
    def register(override: F) -> F:
        OVERRIDES[function] = override
        return override

    return register
