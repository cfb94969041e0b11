"""The inverses of matrices, on the host."""

import numpy as np

from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule


@overridable
def inverses(xp: ArrayModule, x: Array) -> Array:
    """A singular matrix gives NaN, and does not keep the rest of its batch from their inverses."""
    x = xp.to_host(x)
    try:
        return np.linalg.inv(x)
    except np.linalg.LinAlgError:
        is_singular = (np.linalg.slogdet(x).sign == 0)[..., None, None]
        identity = np.eye(x.shape[-1], dtype=x.dtype)
        return np.where(is_singular, np.nan, np.linalg.inv(np.where(is_singular, identity, x)))
