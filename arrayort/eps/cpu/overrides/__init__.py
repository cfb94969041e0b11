"""Hand kernels, as overrides of the functions that definitions call. Importing this package registers them all.

An override gets lazy arrays that have passed the operator's checks. It returns NotImplemented to leave the call to the
original function, which is then compiled like any other code. Whether and how an override prepares a weight may depend
on that weight and on types, but never on the sizes of a run, since the original weight is dropped.
"""

from arrayort.eps.cpu.overrides import (  # noqa: F401
    attention,
    convolution,
    delta_rule,
    experts,
    integer_convolution,
    matmul,
    normalization,
    packed_weights,
    pooling,
    quantized,
    recurrent,
    regions,
    resampling,
    small_tables,
    transposed_convolution,
    trees,
)
from arrayort.eps.cpu.overrides.table import OVERRIDES

__all__ = ["OVERRIDES"]
