"""`mma` and `ldmatrix`, by the layouts in the PTX ISA's section on warp-level matrix instructions.

Both work on squares of 8 by 8 elements. Lane 4 * g + t holds the elements 2 * t and 2 * t + 1 of a square's row g.
So reading the lanes' pairs in order gives the square row by row.
"""

import numpy as np

from tests.eps.cuda.ptx.warp import LANES, TYPES


def _square(warp, register, type_name):
    return warp.read(register, "b32").view(TYPES[type_name]).astype(np.float64).reshape(8, 8)


def mma(warp, modifiers, d, a, b, c):
    """D = A @ B + C for 16 rows and 8 columns, on 16-bit floats with float32 sums."""
    *_, shape, a_order, b_order, d_type, a_type, b_type, c_type = modifiers
    assert (shape, a_order, b_order, d_type, c_type) == (f"m16n8k{8 * len(b)}", "row", "col", "f32", "f32")
    # A's registers go down first: rows 0 to 7, rows 8 to 15, and then the same for the next 8 columns.
    left = np.block([[_square(warp, register, a_type) for register in a[half::2]] for half in (0, 1)])
    # Each of B's registers has 8 of its rows, transposed.
    right = np.vstack([_square(warp, register, b_type).T for register in b])
    # A register has room for only one float32, so a square of C or D takes two.
    pairs = np.stack([warp.read(register, "f32") for register in c]).reshape(2, 2, 32).transpose(0, 2, 1)
    sums = (left @ right + pairs.reshape(16, 8)).astype(np.float32)
    for register, values in zip(d, sums.reshape(2, 32, 2).transpose(0, 2, 1).reshape(4, 32), strict=True):
        warp.write(register, values)


def ldmatrix(warp, modifiers, registers, place):
    """Lane 8 * n + r points to row r of square n, and register n receives that square."""
    assert "m8n8" in modifiers and f"x{len(registers)}" in modifiers and modifiers[-1] == "b16"
    squares = warp.load(modifiers, place, 16, 8 * len(registers) > LANES).view(np.uint16).reshape(4, 8, 8)
    for register, square in zip(registers, squares, strict=False):
        warp.write(register, (square.T if "trans" in modifiers else square).flatten().view(np.uint32))
