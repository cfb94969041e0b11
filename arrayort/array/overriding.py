"""Functions of which an array module may have a faster version."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# The overridable functions that are public, by name, with the module of `arrayort.ops` that has each.
REPLACEABLE = {
    "attended": "dot_product_attention",
    "attended_heads": "attention_steps",
    "best_positions": "ranking",
    "convolved": "convolution",
    "gaussian_gated": "activation",
    "integer_convolution": "quantized_products",
    "integer_product": "quantized_products",
    "pooled": "pooling",
    "softmax_along": "activation",
    "standardized": "normalization",
    "transposed_convolution": "convolution",
}


def overridable(function: F) -> F:
    """Lets `xp.overrides` replace a function of `(xp, ...)`. An override returns NotImplemented to decline a call.

    The caller has read the attributes and run the checks, so an override only computes. A plugin's key is the
    function's name, so that the function may move between modules.
    """
    name = function.__name__

    @wraps(function)
    def dispatch(xp: Any, *arguments: Any, **keywords: Any) -> Any:
        overrides = getattr(xp, "overrides", None) or {}
        override = overrides.get(dispatch) or overrides.get(name)
        if override is not None and (result := override(xp, *arguments, **keywords)) is not NotImplemented:
            return result
        return function(xp, *arguments, **keywords)

    return cast(F, dispatch)


def leave_to_numpy(xp: Any, reason: str) -> None:
    """Ends a trace, for a definition that would compile badly. On real arrays it does nothing."""
    if hasattr(xp, "leave_to_numpy"):
        xp.leave_to_numpy(reason)
