"""Joining, splitting, matching and normalising strings."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arrayort.array.dtypes import BOOL, INT64, STRING
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.interruption import stop_if_terminated
from arrayort.limits import OBJECT_BYTES, check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.checks.text import check_one_row
from arrayort.ops.registry import op


def compiled_pattern(pattern: str, *, longest_match: bool = False) -> Any:
    """By RE2, as ONNX specifies. Python's `re` has other classes and boundaries, and can take exponential time."""
    import re2

    options = re2.Options()
    options.longest_match, options.log_errors, options.never_capture = longest_match, False, True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise Fail(f"{pattern!r} is not a valid RE2 expression: {error.args[0].decode()}") from None


def texts(x: Array) -> Iterator[str]:
    """The elements in order, for work in Python that a run's termination should end."""
    for text in x.flat:
        stop_if_terminated()
        yield text


def character_count(x: Array) -> int:
    """What a tensor of strings takes beyond its `nbytes`, at the least."""
    return sum(map(len, x.flat))


def padded(rows: Sequence[list[str]], shape: Shape, padding: str) -> Array:
    """A tensor with one of `rows` along a new last axis for each element of `shape`."""
    width = max(map(len, rows), default=0)
    check_size((*shape, width), STRING.itemsize)
    return np.array([row + [padding] * (width - len(row)) for row in rows], STRING).reshape(*shape, width)


@op("StringConcat", since=20, host_only=True)
def string_concat(xp: ArrayModule, a: Array, b: Array) -> Array:
    shape = broadcast_shapes(a.shape, b.shape)
    check_size(shape, STRING.itemsize + sum(character_count(x) // max(x.size, 1) for x in (a, b)))
    return np.add(a, b, out=np.empty(shape, STRING))


@op("StringSplit", since=20, host_only=True)
def string_split(xp: ArrayModule, x: Array, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Array, Array]:
    check_size(x.shape, OBJECT_BYTES)
    rows: list[list[str]]
    if delimiter:
        rows = [text.split(delimiter, maxsplit) if text else [] for text in texts(x)]
    else:
        rows = [text.strip().split(None, maxsplit) for text in texts(x)]
    return padded(rows, x.shape, ""), np.fromiter(map(len, rows), INT64).reshape(x.shape)


def _prepare_match(pattern: str = "") -> dict[str, Any]:
    return {"expression": compiled_pattern(pattern)}


@op("RegexFullMatch", since=20, host_only=True, prepare=_prepare_match)
def regex_full_match(xp: ArrayModule, x: Array, *, expression: Any) -> Array:
    return np.fromiter((expression.fullmatch(text) is not None for text in texts(x)), BOOL).reshape(x.shape)


# As in ONNX Runtime, case changes one character into one, whatever its neighbours: "ß" does not become "SS".
def _lower(text: str) -> str:
    return text.lower() if text.isascii() else "".join(character.lower()[0] for character in text)


def _upper(text: str) -> str:
    return text.upper() if text.isascii() else "".join(c.upper() if len(c.upper()) == 1 else c for c in text)


_CASE_CHANGES: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": _lower, "UPPER": _upper}


def _prepare_normalizer(
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    stopwords: Sequence[str] = (),
    locale: str = "",  # Case follows Unicode, so that results do not depend on the locales that a machine has.
) -> dict[str, Any]:
    check_choice("case_change_action", case_change_action, _CASE_CHANGES)
    fold = _CASE_CHANGES["NONE" if is_case_sensitive or not stopwords else "LOWER"]
    return {"change": _CASE_CHANGES[case_change_action], "fold": fold, "stopwords": frozenset(map(fold, stopwords))}


@op("StringNormalizer", since=10, host_only=True, prepare=_prepare_normalizer)
def string_normalizer(
    xp: ArrayModule, x: Array, *, change: Callable[[str], str], fold: Callable[[str], str], stopwords: frozenset[str]
) -> Array:
    check_one_row(x.shape)
    if x.size == 0:
        return x
    kept = [change(text) for text in texts(x) if fold(text) not in stopwords] or [""]
    return np.array(kept, STRING).reshape(*x.shape[:-1], -1)
