"""For operators that hand their attributes on to a standard definition."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Any

from arrayort.array.protocol import Array
from arrayort.ops.registry import F


def passing_attributes_to(inner: Callable[..., Any], *, without: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Spells `**attributes` out in the signature, which is what the loader checks a node against."""

    def spell_out(outer: F) -> F:
        *own, _ = signature(outer).parameters.values()
        formals = signature(inner).parameters.values()
        passed = [formal for formal in formals if formal.kind is formal.KEYWORD_ONLY and formal.name not in without]
        outer.__signature__ = Signature([*own, *passed])  # type: ignore[attr-defined]
        return outer

    return spell_out


def to_channels_first(x: Array) -> Array:
    """A view. A tensor without spatial axes stays as it is, for the standard definition to judge."""
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1)) if x.ndim > 2 else x


def to_channels_last(x: Array) -> Array:
    return x.transpose(0, *range(2, x.ndim), 1) if x.ndim > 2 else x
