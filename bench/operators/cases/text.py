"""Operators on strings, and counting n-grams."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from onnx import TensorProto

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import (
    VOCABULARY,
    between,
    constant,
    floats,
    indices,
    sentences,
    tensor,
    word_numbers,
    words,
)

_PAIRS = 15_000


def _pool(rng: Generator, *, of_strings: bool) -> dict[str, Any]:
    """Every word, and then pairs of words."""
    pairs = rng.permutation(np.unique(word_numbers(rng, (4 * _PAIRS, 2)), axis=0))[:_PAIRS]
    items, grams = [*range(len(VOCABULARY)), *pairs.ravel().tolist()], len(VOCABULARY) + _PAIRS
    pool: dict[str, Any] = {"pool_strings": VOCABULARY[items].tolist()} if of_strings else {"pool_int64s": items}
    weights = rng.uniform(1, 8, grams).tolist()
    return pool | {"ngram_counts": [0, len(VOCABULARY)], "ngram_indexes": range(grams), "weights": weights}


_on_strings = partial(case, on_strings=True)
_WORDS, _SENTENCES = words(20_000), sentences(1000)
_GRAMS: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 2}
_TOKENIZER: dict[str, Any] = {"domain": MICROSOFT, "mark": 0, "mincharnum": 1, "pad_value": "#"}

CASES = [
    _on_strings("StringConcat", _WORDS, _WORDS),
    _on_strings("StringSplit", _SENTENCES, outputs=2),
    _on_strings("StringSplit", _SENTENCES, outputs=2, delimiter="e"),
    _on_strings("RegexFullMatch", _WORDS, pattern="[a-m][a-z]*[aeiou]"),
    _on_strings("RegexFullMatch", _SENTENCES, pattern=".* ab[a-z]+ .*"),
    _on_strings("StringNormalizer", _WORDS, case_change_action="UPPER", locale="C"),
    _on_strings(
        "StringNormalizer",
        _WORDS,
        label=f"{_WORDS.label} with 100 stopwords",
        case_change_action="LOWER",
        stopwords=VOCABULARY[:100].tolist(),
        locale="C",
    ),
    _on_strings(
        "Tokenizer", _SENTENCES, label=f"{_SENTENCES.label} by pattern", tokenexp=r"[a-zA-Z0-9_]+", **_TOKENIZER
    ),
    _on_strings(
        "Tokenizer", _SENTENCES, label=f"{_SENTENCES.label} by separators", separators=[" ", ","], **_TOKENIZER
    ),
    _on_strings(
        "TfIdfVectorizer",
        words(64, 200),
        tables=partial(_pool, of_strings=True),
        mode="TFIDF",
        max_skip_count=0,
        **_GRAMS,
    ),
    *(
        case(
            "TfIdfVectorizer",
            tensor((64, 200), np.int64, lambda rng: word_numbers(rng, (64, 200))),
            tables=partial(_pool, of_strings=False),
            mode="TF",
            max_skip_count=skips,
            **_GRAMS,
        )
        for skips in (0, 2)
    ),
    *(
        _on_strings("Cast", x, label=f"{x.label} to string", to=TensorProto.STRING)
        for x in (floats(20_000), indices(1_000_000, 20_000))
    ),
    _on_strings(
        "Cast",
        tensor((20_000,), object, lambda rng: rng.normal(size=20_000).round(4).astype(str)),
        label="string[20000] to float",
        to=TensorProto.FLOAT,
    ),
    _on_strings(
        "Cast",
        tensor((20_000,), object, lambda rng: rng.integers(0, 1_000_000, 20_000).astype(str)),
        label="string[20000] to int64",
        to=TensorProto.INT64,
    ),
    _on_strings("Equal", _WORDS, _WORDS),
    _on_strings("Gather", words(5000), indices(5000, 20_000)),
    _on_strings("Unique", _WORDS, outputs=4),
    _on_strings("MurmurHash3", _WORDS, domain=MICROSOFT),
    case("MurmurHash3", indices(1_000_000, 100_000, dtype=np.int32), domain=MICROSOFT),
    case(
        "NGramHashMapping",
        indices(100_000, 8, 512),
        constant(indices(2**40, 3)),
        constant(between(900_000, 1_000_000, 16, dtype=np.int64)),
        domain=MICROSOFT,
        max_ngram_size=3,
        n_head_per_ngram=8,
        pad_id=0,
    ),
]
