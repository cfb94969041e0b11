"""NumPy's `astype`, between values in registers."""

from arrayort.array.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, FLOAT_TYPES
from arrayort.array.protocol import DType
from arrayort.eps.cpu.staging.floats import FORMATS, has_instructions, nearest_integer
from arrayort.eps.cpu.staging.functions.rounding import trunc
from arrayort.eps.cpu.staging.functions.storage import ELEMENTS, rounded
from arrayort.eps.cpu.staging.values import Staged


def _resized(x: Staged, element: str, *, signed: bool) -> Staged:
    if x.element == element:
        return x
    narrows = int(element[1:]) < int(x.element[1:])
    return x.convert("trunc" if narrows else "sext" if signed else "zext", element)


def _rounded_to_odd(bits: Staged, dropped: int) -> Staged:
    """Clears the low bits, and sets the next bit if any was set.

    A later, coarser rounding then avoids double rounding.
    """
    low = 2**dropped - 1
    return (bits | ((bits & low) + low)) & ~low


def _fitted(x: Staged, element: str, *, signed: bool) -> Staged:
    """An integer that a float of the same width holds exactly, and that rounds to fewer bits as `x` does."""
    precision = FORMATS[element].fraction_bits + 1
    fits = (abs(x) if signed else x).unsigned_less(2**precision)
    return fits.select(x, _rounded_to_odd(x, x.width - precision))


def _long_to_double(x: Staged, *, signed: bool) -> Staged:
    if has_instructions(x, "avx512dq"):
        return x.convert("sitofp" if signed else "uitofp", "double")
    # Each half becomes the fraction of a double. The offset makes a signed integer unsigned.
    offset = 2**63 if signed else 0
    high = ((x ^ offset).unsigned_shift_right(32) | ((1023 + 84) << 52)).bitcast("double")
    low = ((x & 0xFFFFFFFF) | ((1023 + 52) << 52)).bitcast("double")
    return (high - (2.0**84 + 2.0**52 + offset)) + low


def _double_to_long(x: Staged) -> Staged:
    if has_instructions(x, "avx512dq"):
        return x.convert("fptosi", "i64")
    whole = trunc(x)
    high_part, high = nearest_integer(whole, 2.0**-32)
    _, low = nearest_integer(high_part.fma(-(2.0**32), whole))
    return (high << 32) + low


def _float_to_float(x: Staged, target: DType) -> Staged:
    if target == FLOAT64:
        return x if x.element == "double" else x.convert("fpext", "double")
    if x.element == "double":
        if target != FLOAT32:  # 13 bits are two more than a float16 has, and are exact even in a bfloat16's subnormals.
            x = _rounded_to_odd(x.bits(), 53 - 13).bitcast("double")
        x = x.convert("fptrunc", "float")
    return rounded(x, target)


def _integer_to_float(x: Staged, source: DType, target: DType) -> Staged:
    signed, element = source.kind == "i", "double" if target == FLOAT64 else "float"
    if source.itemsize == 8 and not (target in (FLOAT32, FLOAT16) and x.builder.target.has("avx512dq")):
        exact_enough = x if target == FLOAT64 else _fitted(x, "double", signed=signed)
        return _float_to_float(_long_to_double(exact_enough, signed=signed), target)
    if source.itemsize == 4 and target == BFLOAT16:  # A float16 overflows before a float32 has to round.
        x = _fitted(x, "float", signed=signed)
    result = x.convert("sitofp" if signed else "uitofp", element)
    return result if source.itemsize == 1 else rounded(result, target)


def _truncated(x: Staged, width: int) -> Staged:
    """As on x86, NaN and whatever is out of range give the lowest integer."""
    limit = 2.0 ** (width - 1)
    in_range = (abs(x) < limit).select(x, -limit)
    return in_range.convert("fptosi", "i32") if width == 32 else _double_to_long(_float_to_float(in_range, FLOAT64))


def _float_to_integer(x: Staged, target: DType) -> Staged:
    width = max(32, 8 * target.itemsize)
    if target.kind == "i" or target.itemsize < 4:
        return _resized(_truncated(x, width), ELEMENTS[target], signed=True)
    top_bit = 2 ** (width - 1)
    is_high = x >= float(top_bit)
    result = _truncated(is_high.select(x - float(top_bit), x), width)
    return is_high.select(result ^ top_bit, result)


def cast(x: Staged, source: DType, target: DType) -> Staged:
    if source == target:
        return x
    if target == BOOL:
        return x != 0
    if source in FLOAT_TYPES:
        return _float_to_float(x, target) if target in FLOAT_TYPES else _float_to_integer(x, target)
    if target in FLOAT_TYPES:
        return _integer_to_float(x, source, target)
    return _resized(x, ELEMENTS[target], signed=source.kind == "i")
