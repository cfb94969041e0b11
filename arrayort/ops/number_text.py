"""Numbers as text and back, spelt as in ONNX Runtime. String tensors exist only on the host."""

import re
from contextlib import suppress

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT64, INT64, is_integer
from arrayort.array.protocol import Array, DType
from arrayort.errors import RuntimeException

# As in C, a number ends at the first character that does not fit it: "100.5" is the integer 100.
_INTEGER = re.compile(r"\s*[+-]?[0-9]+")
_REAL = re.compile(r"\s*[+-]?(inf|nan|([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?)", re.IGNORECASE)
_PLAIN_CHARACTERS = b"0123456789+-.eE"  # In texts of only these, Python reads the same number as C, or refuses.
_NON_FINITE = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}
_MANY = 500  # For fewer integers, formatting each is quicker than a pass for each digit.


def formatted(x: Array) -> Array:
    if x.dtype.kind in "iu" and x.size >= _MANY:
        return np.fromiter(_spelt_integers(x.ravel()).split(), object, x.size).reshape(x.shape)
    # One format for all the numbers is about twice as fast as a call for each.
    spelt = ("%d " if is_integer(x.dtype) or x.dtype == BOOL else "%.8g ") * x.size % tuple(x.ravel().tolist())
    texts = spelt.split()
    if "n" in spelt:
        texts = [_NON_FINITE.get(text, text) for text in texts]
    return np.fromiter(texts, object, x.size).reshape(x.shape)


def _spelt_integers(x: Array) -> str:
    """With spaces between them. All the numbers give up their last digit at once."""
    is_negative, rest = x < 0, x.astype(np.uint64)
    np.negative(rest, out=rest, where=is_negative)
    largest = int(rest.max())
    rest, digits = rest.astype(np.min_scalar_type(largest)), len(str(largest))
    characters, blanks = np.full((digits + 2, x.size), ord(" "), np.uint8), np.zeros(x.size, np.uint8)
    for place in range(digits):
        higher = rest // 10
        characters[-1 - place] = (rest - higher * 10).astype(np.uint8) + ord("0")
        if place:
            is_blank = (rest == 0).view(np.uint8)
            characters[-1 - place] -= is_blank * np.uint8(ord("0") - ord(" "))
            blanks += is_blank
        rest = higher
    negatives = np.flatnonzero(is_negative)
    characters[1 + blanks[negatives], negatives] = ord("-")
    return characters.T.tobytes().decode("ascii")


def parsed(texts: Array, target: DType) -> Array:
    """The numbers as 64-bit integers or floats, whichever `target` is converted from."""
    listed, is_whole = texts.ravel().tolist(), is_integer(target) or target == BOOL
    if not "".join(listed).encode(errors="replace").translate(None, _PLAIN_CHARACTERS):
        with suppress(ValueError, OverflowError):
            if is_whole:
                return np.fromiter(map(int, listed), INT64, texts.size).view(np.uint64).reshape(texts.shape)
            return np.fromiter(map(float, listed), FLOAT64, texts.size).reshape(texts.shape)
    if is_whole:
        return np.array([_integer(text) for text in listed], np.uint64).reshape(texts.shape)
    return np.array([float(_leading(_REAL, text)) for text in listed], FLOAT64).reshape(texts.shape)


def _integer(text: str) -> int:
    """In two's complement."""
    number = int(_leading(_INTEGER, text))
    if not -(2**63) <= number < 2**64:
        raise RuntimeException(f"{text!r} does not fit in 64 bits")
    return number % 2**64


def _leading(pattern: re.Pattern[str], text: str) -> str:
    if not (match := pattern.match(text)):
        raise RuntimeException(f"{text!r} is not a number")
    return match[0]
