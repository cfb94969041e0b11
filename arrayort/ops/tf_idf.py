"""TfIdfVectorizer, which counts n-grams."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64, STRING
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.arguments import check_choice, sizes
from arrayort.ops.checks.features import check_length, only_one, rows_shape
from arrayort.ops.checks.text import check_gram_range, pooled_grams
from arrayort.ops.ml.tables import Lookup, table
from arrayort.ops.registry import op


class _Grams:
    """The pool's n-grams of one length. Each token after the first is a step from a prefix's number to the next's."""

    def __init__(self, tokens: Array, first: int, token_count: int) -> None:
        """`tokens` has a row of token numbers for each n-gram, and `first` is the first row's position in the pool."""
        (self._count, self.length), self._first = tokens.shape, first
        self._radix = token_count + 1  # Unknown tokens have a number too.
        self._steps, prefixes = [], tokens[:, 0]
        for column in tokens.T[1:]:
            pairs = prefixes * self._radix + column
            self._steps.append(Lookup(pairs))
            prefixes = self._steps[-1].find(pairs)

    def found_in(self, tokens: Array, stride: int) -> tuple[Array, Array]:
        """The row of each occurrence, and its position in the pool."""
        width = tokens.shape[1] - (self.length - 1) * stride
        prefixes = tokens[:, :width]
        for place, step in enumerate(self._steps, 1):
            prefixes = step.find(prefixes * self._radix + tokens[:, place * stride : place * stride + width])
        found = np.flatnonzero(prefixes < self._count)
        return found // width, prefixes.take(found) + self._first

    def strides(self, token_count: int, max_skip_count: int) -> range:
        """Those with which an n-gram fits into a row. Skips mean nothing to a single token, which counts once."""
        most = min(token_count, 1) if self.length == 1 else (token_count - 1) // (self.length - 1)
        return range(1, min(most, max_skip_count + 1) + 1)


def _prepare(
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> dict[str, Any]:
    check_choice("mode", mode, ("TF", "IDF", "TFIDF"))
    check_gram_range(min_gram_length, max_gram_length, max_skip_count)
    listed: Sequence[Any] = only_one(pool_int64s=pool_int64s, pool_strings=pool_strings)
    grams = pooled_grams(listed, ngram_counts)
    check_length("ngram_indexes", sizes("ngram_indexes", ngram_indexes), len(grams))
    check_length("weights", weights, 0, len(grams))
    if repeated := [gram for gram, count in Counter(grams).items() if count > 1]:
        raise Fail(f"the pool has the n-gram {list(repeated[0])} twice")
    # The pool lists single tokens first, so a token's number is also its position in the pool, if it has one.
    vocabulary = Lookup(np.array(list(dict.fromkeys(chain.from_iterable(grams))), STRING if pool_strings else INT64))
    numbers, pool, first = vocabulary.find(table(pool=listed)), [], 0
    for length, (start, end) in enumerate(pairwise([*ngram_counts, len(listed)]), 1):
        if start < end and min_gram_length <= length <= max_gram_length:
            pool.append(_Grams(numbers[start:end].reshape(-1, length), first, vocabulary.missing))
        first += (end - start) // length
    return {
        "vocabulary": vocabulary,
        "pool": pool,
        "max_skip_count": max_skip_count,
        "width": max(ngram_indexes, default=-1) + 1,
        "columns": np.array(ngram_indexes, INT64),
        "weights": np.array(weights, FLOAT32) if weights and mode != "TF" else np.ones(len(grams), FLOAT32),
        "counts": mode != "IDF",
    }


@op("TfIdfVectorizer", since=9, host_only=True, prepare=_prepare)
def tf_idf(
    xp: ArrayModule,
    x: Array,
    *,
    vocabulary: Lookup,
    pool: list[_Grams],
    max_skip_count: int,
    width: int,
    columns: Array,
    weights: Array,
    counts: bool,
) -> Array:
    rows = x.reshape(rows_shape(x.shape or (1,)))
    scores = xp.zeros((len(rows), width), FLOAT32)
    tokens, cells = vocabulary.find(rows), scores.reshape(-1)
    for grams in pool:
        for stride in grams.strides(tokens.shape[1], max_skip_count):
            stop_if_terminated()
            row, found = grams.found_in(tokens, stride)
            places = row * width + columns.take(found)
            if counts:
                xp.scatter_reduce(cells, (places,), weights.take(found), "add")
            else:
                cells[places] = weights.take(found)
    return scores if x.ndim == 2 else scores[0]
