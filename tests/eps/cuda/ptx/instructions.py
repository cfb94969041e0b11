"""What each instruction does to a warp. A function takes the warp, the modifiers, and then the operands."""

import operator
from functools import partial

import numpy as np

from tests.eps.cuda.ptx.tensor_cores import ldmatrix, mma
from tests.eps.cuda.ptx.warp import LANES, TYPES


def _as_list(operand):
    return operand if isinstance(operand, list) else [operand]


def _unpack(warp, registers, raw, dtype):
    for register, values in zip(registers, raw.view(dtype).reshape(32, -1).T, strict=True):
        warp.write(register, values)


def _packed(warp, registers, type_name):
    return np.stack([warp.read(register, type_name) for register in registers], 1)


def _load(warp, modifiers, target, place):
    registers, dtype = _as_list(target), TYPES[modifiers[-1]]
    _unpack(warp, registers, warp.load(modifiers, place, len(registers) * dtype.itemsize, warp.active), dtype)


def _store(warp, modifiers, place, source):
    warp.store(modifiers, place, _packed(warp, _as_list(source), modifiers[-1]).view(np.uint8))


def _move(warp, modifiers, target, source):
    """Braces on either side split a word, or join one, with the low part first."""
    targets, sources, size = _as_list(target), _as_list(source), TYPES[modifiers[-1]].itemsize
    _unpack(warp, targets, _packed(warp, sources, f"b{8 * size // len(sources)}"), f"u{size // len(targets)}")


def _convert_address(warp, modifiers, target, source):
    base, address = warp.bases[modifiers[-2]], warp.read(source, "s64")
    warp.write(target, address - base if "to" in modifiers else address + base)


def _convert(warp, modifiers, target, source):
    *options, to_type, from_type = modifiers
    rounding = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
    values = warp.read(source, from_type)
    for option in options:
        values = values if option in ("rn", "ftz") else rounding[option](values)
    warp.write(target, values.astype(TYPES[to_type]))


def _select(warp, modifiers, target, if_true, if_false, condition):
    choices = (warp.read(operand, modifiers[-1]) for operand in (if_true, if_false))
    warp.write(target, np.where(warp.read(condition, "pred"), *choices))


def _compare(warp, modifiers, target, *operands):
    """A comparison is false for a NaN, unless its name ends with u."""
    (name, *_, type_name), names = modifiers, ("eq", "ne", "lt", "le", "gt", "ge")
    x, y = (warp.read(operand, type_name) for operand in operands)
    has_nan = (x != x) | (y != y)
    holds = {"nan": False, "num": True}[name] if name[:2] not in names else getattr(operator, name[:2])(x, y)
    warp.write(target, np.where(has_nan, name == "nan" or name.endswith("u"), holds))


def _shift(function, warp, modifiers, target, source, distance):
    values = warp.read(source, modifiers[-1])
    warp.write(target, function(values, np.minimum(warp.read(distance, "u32"), 64).astype(values.dtype)))


def _extract_bits(warp, modifiers, target, source, start, length):
    """The field is moved to the top of the word and then down, which extends its sign if the type has one."""
    values, start, length = (warp.read(operand, modifiers[-1]) for operand in (source, start, length))
    width = 8 * values.itemsize
    warp.write(target, values << (width - start - length) >> (width - length))


def _insert_bits(warp, modifiers, target, *operands):
    field, word, start, length = (warp.read(operand, modifiers[-1]) for operand in operands)
    mask = ((1 << length) - 1) << start
    warp.write(target, word & ~mask | field << start & mask)


def _permute_bytes(warp, modifiers, target, low, high, selector):
    choices = warp.read(selector, "b32")[:, None] >> np.arange(0, 16, 4) & 15
    assert modifiers == ["b32"] and choices[warp.active].max() < 8
    picked = np.take_along_axis(_packed(warp, [low, high], "b32").view(np.uint8), choices % 8, 1)
    warp.write(target, picked.view(np.uint32)[:, 0])


def _multiply(warp, modifiers, target, a, b, addend=None):
    """Of integers, `wide` keeps the whole product and `hi` its upper half."""
    type_name = modifiers[-1]
    x, y = warp.read(a, type_name), warp.read(b, type_name)
    if "hi" in modifiers:
        product = (x.astype(object) * y.astype(object) >> 8 * x.itemsize).astype(x.dtype)
    else:
        type_name = f"{type_name[0]}{16 * x.itemsize}" if "wide" in modifiers else type_name
        product = x.astype(TYPES[type_name]) * y.astype(TYPES[type_name])
    warp.write(target, product if addend is None else product + warp.read(addend, type_name))


def _divide(x, y):
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _shuffle(warp, modifiers, target, source, lane, bounds, members):
    assert warp.read(bounds, "b32")[0] == 31, "only shuffles over a whole warp are known"
    lane, (register, *found) = warp.read(lane, "s32"), target.split("|")
    partners = {"bfly": LANES ^ lane, "idx": lane % 32, "down": LANES + lane}[modifiers[1]]
    warp.write(register, warp.read(source, "b32")[np.where(partners < 32, partners, LANES)])
    for predicate in found:
        warp.write(predicate, partners < 32)


def _lane_by_lane(function, warp, modifiers, target, *operands):
    warp.write(target, function(*(warp.read(operand, modifiers[-1]) for operand in operands)))


_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "div": _divide,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "max": np.fmax,
    "min": np.fmin,
    "ex2": np.exp2,
    "lg2": np.log2,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "fma": lambda x, y, z: (x.astype(np.float64) * y + z).astype(x.dtype),
}
# Those that all lanes of a warp execute together.
COLLECTIVE = {"mma": mma, "ldmatrix": ldmatrix, "shfl": _shuffle}
INSTRUCTIONS = {
    **{name: partial(_lane_by_lane, function) for name, function in _ARITHMETIC.items()},
    "ld": _load,
    "st": _store,
    "mov": _move,
    "cvta": _convert_address,
    "cvt": _convert,
    "selp": _select,
    "setp": _compare,
    "mul": _multiply,
    "mad": _multiply,
    "shl": partial(_shift, np.left_shift),
    "shr": partial(_shift, np.right_shift),
    "bfe": _extract_bits,
    "bfi": _insert_bits,
    "prmt": _permute_bytes,
    **COLLECTIVE,
}
