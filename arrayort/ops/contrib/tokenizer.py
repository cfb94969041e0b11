"""Tokenizer, with which converted text pipelines begin."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from arrayort.array.dtypes import STRING
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.ops.checks.features import only_one, rows_shape
from arrayort.ops.contrib.domain import contrib
from arrayort.ops.registry import Type
from arrayort.ops.strings import compiled_pattern, padded, texts

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"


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


def _prepare(
    mark: int, mincharnum: int, pad_value: str, separators: Sequence[str] = (), tokenexp: str = ""
) -> dict[str, Any]:
    only_one(separators=separators, tokenexp=tokenexp)
    by_character = tokenexp == "." or tuple(separators) == ("",)
    if mincharnum < 1 or (by_character and mincharnum > 1):
        raise Fail(f"mincharnum must be {'1 for single characters' if by_character else 'positive'}, not {mincharnum}")
    tokenize: Callable[[str], list[str]]
    if by_character:
        tokenize = list
    elif tokenexp:
        tokenize = partial(_matches, compiled_pattern(tokenexp, longest_match=True), mincharnum)
    else:
        tokenize = partial(_between, [compiled_pattern(each, longest_match=True) for each in separators], mincharnum)
    return {"tokenize": tokenize, "mark": mark, "padding": pad_value}


def _token_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    shape = inputs[0].shape
    return [Type(STRING, None if shape is None else (*shape, None))]


@contrib("Tokenizer", host_only=True, prepare=_prepare, infer=_token_type)
def tokenizer(xp: ArrayModule, x: Array, *, tokenize: Callable[[str], list[str]], mark: int, padding: str) -> Array:
    rows_shape(x.shape)
    rows = [tokenize(text) for text in texts(x)]
    if mark and any(rows):
        rows = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in rows]
    return padded(rows, x.shape, padding)
