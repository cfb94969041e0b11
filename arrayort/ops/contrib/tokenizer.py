"""Tokenizer, with which converted text pipelines begin."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import filterfalse
from typing import Any, TypeAlias

from arrayort.array.dtypes import STRING
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.ops.checks.features import only_one, rows_shape
from arrayort.ops.contrib.domain import contrib
from arrayort.ops.registry import Type
from arrayort.ops.strings import compiled_pattern, full_matcher, padded, texts

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"
_ASCII = frozenset(map(chr, range(128)))

# The parts of RE2's syntax that match exactly one character: a class in brackets, an escape, or a plain character.
_BRACKETS = r"\[\^?+(?:[^\[\]\\]|\\[^Q]|\[:\^?[a-z]+:\])+\]"
_CHARACTER = rf"{_BRACKETS}|\\[dDsSwWtnr]|\\[pP](?:[A-Z]|\{{\w+\}})|\\[ -/:-@\[-`{{-~]|[^\\.^$*+?()\[\]{{}}|]"
_SEPARATOR = re.compile(rf"(?:{_CHARACTER})\+?")
_RUN = re.compile(rf"({_CHARACTER})(\1*)\+")
_WHOLE_WORD = re.compile(r"\\b(\\w)(\1*)\+\\b")  # scikit-learn's. The longest run of \w ends at boundaries anyway.

_Tokenize: TypeAlias = Callable[[Array], list[list[str]]]


class _Runs:
    """Tokens that are the longest runs of some characters, as those of most vectorisers are.

    Each match costs microseconds through RE2's Python binding. So RE2 only says which characters belong, and Python's
    `re` finds their runs.
    """

    def __init__(self, belongs: Callable[[str], object], shortest: int) -> None:
        self._belongs, self._shortest = belongs, shortest
        self._ascii = sorted(filter(belongs, _ASCII))
        self._in_ascii = self._expression(self._ascii)

    def _expression(self, characters: Iterable[str]) -> re.Pattern[str]:
        listed = re.escape("".join(characters))
        return re.compile(f"[{listed}]+" if listed else "(?!)")

    def __call__(self, x: Array) -> list[list[str]]:
        others = set[str]().union(*filterfalse(str.isascii, texts(x))) - _ASCII
        members = sorted(filter(self._belongs, others))
        expression = self._expression(self._ascii + members) if members else self._in_ascii
        rows = map(expression.findall, texts(x))
        if (shortest := self._shortest) == 1:
            return list(rows)
        return [[token for token in row if len(token) >= shortest] for row in rows]


def _each(tokenize: Callable[[str], list[str]]) -> _Tokenize:
    return lambda x: list(map(tokenize, texts(x)))


def _matches(expression: Any, shortest: int, text: str) -> list[str]:
    tokens, start = [], 0
    while start < len(text):
        for match in expression.finditer(text, start):
            if len(token := match.group()) >= shortest:
                tokens.append(token)
            elif len(token) > 1:  # A long enough match may start inside this one.
                start = match.start() + 1
                break
        else:
            break
    return tokens


def _between(separators: Sequence[Any], shortest: int, text: str) -> list[str]:
    """Each separator splits what those before it have left."""
    tokens = [text]
    for separator in separators:
        tokens = [piece for token in tokens for piece in separator.split(token) if len(piece) >= shortest]
    return tokens


def _by_pattern(pattern: str, shortest: int) -> _Tokenize:
    expression = compiled_pattern(pattern, longest_match=True)
    if run := _RUN.fullmatch(pattern) or _WHOLE_WORD.fullmatch(pattern):
        character, repeats = run.groups()
        return _Runs(full_matcher(character), max(shortest, 1 + len(repeats) // len(character)))
    return _each(partial(_matches, expression, shortest))


def _by_separators(patterns: Sequence[str], shortest: int) -> _Tokenize:
    expressions = [compiled_pattern(pattern, longest_match=True) for pattern in patterns]
    if all(map(_SEPARATOR.fullmatch, patterns)):
        separates = full_matcher("|".join(patterns))
        return _Runs(lambda character: not separates(character), shortest)
    return _each(partial(_between, expressions, shortest))


def _prepare(
    mark: int, mincharnum: int, pad_value: str, separators: Sequence[str] = (), tokenexp: str = ""
) -> dict[str, Any]:
    only_one(separators=separators, tokenexp=tokenexp)
    by_character = tokenexp == "." or tuple(separators) == ("",)
    if mincharnum < 1 or (by_character and mincharnum > 1):
        raise Fail(f"mincharnum must be {'1 for single characters' if by_character else 'positive'}, not {mincharnum}")
    if by_character:
        tokenize = _each(list)
    else:
        tokenize = _by_pattern(tokenexp, mincharnum) if tokenexp else _by_separators(separators, mincharnum)
    return {"tokenize": tokenize, "mark": mark, "padding": pad_value}


def _token_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    shape = inputs[0].shape
    return [Type(STRING, None if shape is None else (*shape, None))]


@contrib("Tokenizer", host_only=True, prepare=_prepare, infer=_token_type)
def tokenizer(xp: ArrayModule, x: Array, *, tokenize: _Tokenize, mark: int, padding: str) -> Array:
    rows_shape(x.shape)
    rows = tokenize(x)
    if mark and any(rows):
        rows = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in rows]
    return padded(rows, x.shape, padding)
