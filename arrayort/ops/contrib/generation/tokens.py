"""Operators on sequences of tokens, for decoding loops that are written outside a search operator."""

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import InvalidArgument
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import contrib
from arrayort.ops.registry import Type


def repeating_tokens(sequences: Array, size: int) -> tuple[Array, Array]:
    """The rows and the tokens that would complete a run of `size` tokens which that row already has."""
    count = max(sequences.shape[1] - size + 1, 0)
    matches = np.ones((len(sequences), count), bool)
    for offset in range(size - 1 if count else 0):
        matches &= sequences[:, offset : offset + count] == sequences[:, count + offset, None]
    rows, starts = matches.nonzero()
    return rows, sequences[rows, starts + (size - 1)]


@contrib("NGramRepeatBlock", host_only=True, infer=lambda inputs, attributes: [inputs[1]])
def ngram_repeat_block(xp: ArrayModule, input_ids: Array, scores: Array, *, ngram_size: int) -> Array:
    check_layout("input_ids", input_ids.shape, ("batch", "length"))
    check_layout("scores", scores.shape, (len(input_ids), "vocabulary"))
    if ngram_size < 1:
        raise InvalidArgument(f"ngram_size must be positive, not {ngram_size}")
    rows, tokens = repeating_tokens(input_ids, ngram_size)
    xp.check_positions("a token", tokens, scores.shape[1])
    blocked = scores.copy()
    blocked[rows, tokens] = -np.inf
    return blocked


@contrib(
    "BifurcationDetector",
    host_only=True,
    infer=lambda inputs, attributes: [Type(INT64, (None,)), Type(INT64, inputs[2].shape)],
)
def bifurcation_detector(
    xp: ArrayModule,
    source: Array,
    current: Array,
    previous_match: Array,
    predicted: Array | None = None,
    *,
    min_ngram_size: int = 1,
    max_ngram_size: int = 3,
) -> tuple[Array, Array]:
    """Appends the predictions up to the first that leaves the source, and finds where in the source to go on."""
    check_layout("src_tokens", source.shape, ("length",))
    check_layout("cur_tokens", current.shape, ("length",))
    if not 0 < min_ngram_size <= max_ngram_size:
        raise InvalidArgument(f"min_ngram_size ({min_ngram_size}) must be from 1 to max_ngram_size ({max_ngram_size})")
    if predicted is not None:
        start = scalar("prev_suffix_match_idx", previous_match.tolist())
        if not 0 <= start <= len(source):
            raise InvalidArgument(f"prev_suffix_match_idx must be from 0 to {len(source)}, not {start}")
        check_layout("pred_tokens", predicted.shape, (len(source) - start + 1,))
        agreed = np.logical_and.accumulate(predicted[:-1] == source[start:]).sum()
        current = xp.concatenate([current, predicted[: agreed + 1]])
    match = -1
    ends = np.arange(1, len(source) + 1)  # Of the runs in the source that equal the last `size` tokens.
    for size in range(1, min(max_ngram_size, len(current)) + 1):
        ends = ends[ends >= size]
        ends = ends[source[ends - size] == current[-size]]
        if not len(ends):
            break
        if size >= min_ngram_size:
            match = ends[0] if len(ends) == 1 else -1
    return current.astype(INT64, copy=False), xp.full(previous_match.shape, match, INT64)
