"""Which filters may use Winograd's method, whose sums are close to the direct sums but never exact."""

from math import prod

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.cpu.kernels.winograd import CHANNEL_MULTIPLE, LARGEST_FACTOR

_LEAST_CHANNELS = 32
_MOST_CHANNEL_PAIRS = {4: 128 * 256, 2: 256 * 512}  # By the side of a patch.
_MOST_GRID_MAGNITUDES = 129  # As many distinct magnitudes as int8 has. A filter has at least 288 values.
_GRID_BITS = 12
_SAMPLE_VALUES = 192  # Testing only a filter's first values cheaply shows that most filters lie on no grid.


def patch_side(w: Array) -> int:
    """The side of the output patches for these filters, or 0 for direct sums.

    Larger patches save more but need memory.
    """
    if w.shape[2:] != (3, 3):
        return 0
    if any(size % CHANNEL_MULTIPLE or size < _LEAST_CHANNELS for size in w.shape[:2]):
        return 0
    side = next((side for side, most in _MOST_CHANNEL_PAIRS.items() if prod(w.shape[:2]) <= most), 0)
    return 0 if not side or _any_filter_needs_direct_sums(w) else side


def _any_filter_needs_direct_sums(w: Array) -> bool:
    """True if a filter is huge, is not finite, or lies on a coarse grid, where direct sums can be exact."""
    if not (w.min() > -LARGEST_FACTOR and w.max() < LARGEST_FACTOR):
        return True
    filters = w.reshape(len(w), -1)
    suspects = filters[_lie_on_grids(filters[:, :_SAMPLE_VALUES])]
    # Training leaves dead filters, which give 0 by either method.
    is_alive = np.abs(suspects).max(axis=1) >= np.finfo(np.float32).tiny
    return bool(_lie_on_grids(suspects[is_alive]).any())


def _lie_on_grids(rows: Array) -> Array:
    """Whether each row's values are multiples of one step, as quantised or hand-made filters' are.

    Such a grid shows as few distinct magnitudes, even after a BatchNormalization has scaled the row.
    """
    magnitudes = np.sort(np.abs(rows))
    distinct = 1 + np.count_nonzero(magnitudes[:, 1:] != magnitudes[:, :-1], axis=1)
    # Finer grids give exact sums only if their step is a power of two.
    in_steps = np.ldexp(magnitudes, np.maximum(_GRID_BITS - np.frexp(magnitudes[:, -1:])[1], 0))
    return (distinct <= _MOST_GRID_MAGNITUDES) | (in_steps == np.rint(in_steps)).all(axis=1)
