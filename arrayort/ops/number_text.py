"""Numbers as text and back, spelt as in ONNX Runtime. String tensors exist only on the host."""

import re

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT64, is_integer
from arrayort.array.protocol import Array, DType
from arrayort.errors import RuntimeException

# As in C, a number ends at the first character that does not fit it: "100.5" is the integer 100.
_INTEGER = re.compile(r"\s*[+-]?[0-9]+")
_REAL = re.compile(r"\s*[+-]?(inf|nan|([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?)", re.IGNORECASE)
_NON_FINITE = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}


def formatted(x: Array) -> Array:
    if is_integer(x.dtype) or x.dtype == BOOL:
        texts = [f"{number:d}" for number in x.ravel().tolist()]
    else:
        texts = [f"{number:.8g}" for number in x.ravel().tolist()]
    return np.array([_NON_FINITE.get(text, text) for text in texts], object).reshape(x.shape)


def parsed(texts: Array, target: DType) -> Array:
    """The numbers as 64-bit integers or floats, whichever `target` is converted from."""
    if is_integer(target) or target == BOOL:
        return np.array([_integer(text) for text in texts.flat], np.uint64).reshape(texts.shape)
    return np.array([float(_leading(_REAL, text)) for text in texts.flat], FLOAT64).reshape(texts.shape)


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
