"""Hand kernels and cuBLAS, as overrides of the functions that definitions call. Importing this package registers them.

An override gets lazy arrays that have passed the operator's checks. It returns NotImplemented to leave the call to the
function itself, which is then compiled like any other code. Whether and how it prepares a weight may depend on that
weight and on types, but never on the sizes of a run, since the original is dropped.
"""

from arrayort.eps.cuda.overrides import (  # noqa: F401
    attention,
    boxes,
    convolution,
    grouped_query,
    integers,
    packed_weights,
    products,
    rows,
)
from arrayort.eps.cuda.overrides.table import EAGER_OVERRIDES, OVERRIDES

__all__ = ["EAGER_OVERRIDES", "OVERRIDES"]
