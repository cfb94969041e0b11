"""NumPy's elementwise functions and casts, on staged vectors of any power-of-two number of lanes.

A value has one form in memory and one in registers, where a bool is an i1 and a 16-bit float is a float that holds
its exact value. The code calls no library, on any instruction set.
"""

from arrayort.eps.cpu.staging.functions.casts import cast
from arrayort.eps.cpu.staging.functions.storage import ELEMENTS, loaded, stored
from arrayort.eps.cpu.staging.functions.table import apply, supports

__all__ = ["ELEMENTS", "apply", "cast", "loaded", "stored", "supports"]
