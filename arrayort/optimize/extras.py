"""What a session may ask of the optimiser beyond its level and the rewrites that it disables."""

import sys
from typing import NamedTuple


class Extras(NamedTuple):
    enabled: frozenset[str] = frozenset()  # Names of opt-in rules.
    largest_folded: int = sys.maxsize  # In bytes, for the results of one node.
    folds_dequantization: bool = True


NO_EXTRAS = Extras()
