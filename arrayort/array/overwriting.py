"""The one exception to the rule that a definition never writes to an input: a cache that is also its own output."""

from typing import Any

import numpy as np

from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule


class Overwritable(np.ndarray[Any, Any]):
    """A feed that the caller has bound as an output too. Only the node that computes that output reads its values."""


class OverwritableTensor:
    """The same for a feed in a device's memory. Only a provider that tells its tensors' `byte_bounds` is given one."""

    __slots__ = ("dtype", "shape", "strides", "tensor")

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.dtype, self.shape, self.strides = tensor, tensor.dtype, tensor.shape, tensor.strides

    itemsize = property(lambda self: self.dtype.itemsize)


OVERWRITABLE = (Overwritable, OverwritableTensor)


def plain_tensor(x: Any) -> Any:
    return x.tensor if isinstance(x, OverwritableTensor) else x


@overridable
def for_overwriting(xp: ArrayModule, x: Array) -> Array | None:
    """`x` as an array that may be written, if the caller has allowed that. Only for an input that `appends` names."""
    return x.view(np.ndarray) if isinstance(x, Overwritable) else None
