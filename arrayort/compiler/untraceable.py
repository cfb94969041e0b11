"""The dtypes that kernels can hold, and the error for a definition that the compiler cannot follow."""

from arrayort.array.dtypes import BOOL, FLOAT_TYPES, INTEGER_TYPES
from arrayort.array.protocol import DType

DTYPES = frozenset((BOOL, *INTEGER_TYPES, *FLOAT_TYPES))


class Untraceable(Exception):
    """The node must run on real arrays. The message is the reason that `explain()` shows."""


def check_dtype(dtype: DType) -> None:
    if dtype not in DTYPES:
        raise Untraceable(f"kernels hold no {'strings' if dtype.hasobject else dtype}")
