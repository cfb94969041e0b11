"""TfIdfVectorizer, which counts n-grams."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.arguments import check_choice, sizes
from arrayort.ops.checks.features import check_length, only_one, rows_shape
from arrayort.ops.checks.text import check_gram_range, pooled_grams
from arrayort.ops.registry import op


@dataclass(frozen=True)
class _Pool:
    positions: Mapping[tuple[Any, ...], int]
    lengths: range
    max_skip_count: int

    def found_in(self, tokens: list[Any]) -> Array:
        """The position in the pool of each occurrence."""
        found = np.fromiter(map(self.positions.get, chain.from_iterable(self._grams(tokens)), repeat(-1)), INT64)
        return found[found >= 0]

    def _grams(self, tokens: list[Any]) -> Iterator[Iterator[tuple[Any, ...]]]:
        for length in self.lengths:
            # Skips mean nothing to a single token, which counts once.
            for skip in range(1 if length == 1 else min(self.max_skip_count + 1, len(tokens))):
                stop_if_terminated()
                yield zip(*[tokens[place * (skip + 1) :] for place in range(length)], strict=False)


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
    positions: dict[tuple[Any, ...], int] = {}
    for position, gram in enumerate(grams):
        if positions.setdefault(gram, position) != position:
            raise Fail(f"the pool has the n-gram {list(gram)} twice")
    return {
        "pool": _Pool(positions, range(min_gram_length, min(max_gram_length, len(ngram_counts)) + 1), max_skip_count),
        "columns": np.array(ngram_indexes, INT64),
        "weights": np.array(weights, FLOAT32) if weights and mode != "TF" else np.ones(len(grams), FLOAT32),
        "counts": mode != "IDF",
    }


@op("TfIdfVectorizer", since=9, host_only=True, prepare=_prepare)
def tf_idf(xp: ArrayModule, x: Array, *, pool: _Pool, columns: Array, weights: Array, counts: bool) -> Array:
    rows = x.reshape(rows_shape(x.shape or (1,)))
    scores = xp.zeros((len(rows), int(columns.max()) + 1), FLOAT32)
    for tokens, row in zip(rows.tolist(), scores, strict=True):
        found = pool.found_in(tokens)
        if counts:
            xp.scatter_reduce(row, (columns[found],), weights[found], "add")
        else:
            row[columns[found]] = weights[found]
    return scores if x.ndim == 2 else scores[0]
