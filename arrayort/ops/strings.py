"""Joining, splitting, matching and normalising strings."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, filterfalse
from typing import Any, TypeAlias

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

_TEXTS_AT_ONCE = 256  # Between two looks at whether the run was told to end.


def compiled_pattern(pattern: str, *, longest_match: bool = False) -> Any:
    """By RE2, as ONNX specifies. Python's `re` has other classes and boundaries, and can take exponential time."""
    import re2

    options = re2.Options()
    options.longest_match, options.log_errors, options.never_capture = longest_match, False, True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise Fail(f"{pattern!r} is not a valid RE2 expression: {error.args[0].decode()}") from None


def full_matcher(pattern: str) -> Callable[[str | bytes], object]:
    """A function whose result is true if the pattern matches a whole text. Bytes are UTF-8."""
    import re2

    expression = compiled_pattern(pattern)
    # A set of one pattern reports no positions, which take most of the time of `fullmatch`.
    patterns = re2.Set.FullMatchSet(expression.options)
    try:
        patterns.Add(pattern)
        patterns.Compile()
    except re2.error:  # A set needs an automaton, for which the largest patterns leave no room.
        return expression.fullmatch
    return patterns.Match


def _batches(x: Array) -> Iterator[list[str]]:
    for start in range(0, x.size, _TEXTS_AT_ONCE):
        stop_if_terminated()
        yield x.flat[start : start + _TEXTS_AT_ONCE].tolist()


def texts(x: Array) -> Iterator[str]:
    """The elements in order, for work in Python that a run's termination should end."""
    return chain.from_iterable(_batches(x))


def character_count(x: Array) -> int:
    """What a tensor of strings takes beyond its `nbytes`, at the least."""
    return sum(map(len, x.flat))


def padded(rows: Sequence[list[str]], shape: Shape, padding: str) -> Array:
    """A tensor with one of `rows` along a new last axis for each element of `shape`."""
    width = max(map(len, rows), default=0)
    check_size((*shape, width), STRING.itemsize)
    cells = [padding] * (len(rows) * width)
    for number, row in enumerate(rows):
        cells[number * width : number * width + len(row)] = row
    return np.fromiter(cells, STRING, len(cells)).reshape(*shape, width)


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
    return {"matches": full_matcher(pattern)}


@op("RegexFullMatch", since=20, host_only=True, prepare=_prepare_match)
def regex_full_match(xp: ArrayModule, x: Array, *, matches: Callable[[bytes], object]) -> Array:
    """A call of RE2 costs many times a look-up in a set, so each distinct text is matched once."""
    distinct = np.fromiter(set(texts(x)), STRING)
    matching = set(compress(distinct.flat, map(matches, map(str.encode, texts(distinct)))))
    return np.fromiter(map(matching.__contains__, texts(x)), BOOL, x.size).reshape(x.shape)


# As in ONNX Runtime, case changes one character into one, whatever its neighbours: "ß" does not become "SS".
def _lower(text: str) -> str:
    return text.lower() if text.isascii() else "".join(character.lower()[0] for character in text)


def _upper(text: str) -> str:
    return text.upper() if text.isascii() else "".join(c.upper() if len(c.upper()) == 1 else c for c in text)


def _lowered(batch: list[str]) -> list[str]:
    return list(map(str.lower if "".join(batch).isascii() else _lower, batch))


def _uppered(batch: list[str]) -> list[str]:
    return list(map(str.upper if "".join(batch).isascii() else _upper, batch))


_CaseChange: TypeAlias = Callable[[list[str]], list[str]]
_CASE_CHANGES: dict[str, _CaseChange] = {"NONE": list, "LOWER": _lowered, "UPPER": _uppered}


def _prepare_normalizer(
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    stopwords: Sequence[str] = (),
    locale: str = "",  # Case follows Unicode, so that results do not depend on the locales that a machine has.
) -> dict[str, Any]:
    check_choice("case_change_action", case_change_action, _CASE_CHANGES)
    fold = _CASE_CHANGES["NONE" if is_case_sensitive or not stopwords else "LOWER"]
    return {"change": _CASE_CHANGES[case_change_action], "fold": fold, "stopwords": frozenset(fold([*stopwords]))}


@op("StringNormalizer", since=10, host_only=True, prepare=_prepare_normalizer)
def string_normalizer(
    xp: ArrayModule, x: Array, *, change: _CaseChange, fold: _CaseChange, stopwords: frozenset[str]
) -> Array:
    check_one_row(x.shape)
    if x.size == 0:
        return x
    kept = []
    for batch in _batches(x):
        if not stopwords:
            kept += change(batch)
        elif fold is change:
            kept += filterfalse(stopwords.__contains__, change(batch))
        else:
            kept += change(list(compress(batch, [text not in stopwords for text in fold(batch)])))
    return np.fromiter(kept or [""], STRING).reshape(*x.shape[:-1], -1)
