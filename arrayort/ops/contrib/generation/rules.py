"""The logits processors: rules that change the scores of the next token, in ONNX Runtime's order."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arrayort.array.checks import check_position
from arrayort.array.dtypes import FLOAT32
from arrayort.array.host import HOST
from arrayort.array.protocol import Array
from arrayort.errors import Fail
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.generation.tokens import repeating_tokens
from arrayort.ops.operands import shape_of

FORBIDDEN = np.finfo(FLOAT32).min
# The first timestamp may be at most one second, in steps of 20 ms.
_LATEST_FIRST_TIMESTAMP = 50


class Timestamps(NamedTuple):
    """Whisper's special tokens. Every token from `first` on is a time."""

    first: int
    never: tuple[int, ...]
    only_in_prompt: tuple[int, ...]


@dataclass(frozen=True)
class Rules:
    """All arrays are on the host."""

    eos: int
    min_length: int
    repetition_penalty: float
    no_repeat_ngram_size: int
    vocab_mask: Array | None
    prefix_vocab_mask: Array | None  # For the first new token only.
    temperature: float = 1.0
    presence_mask: Array | None = None
    presence_penalty: float = 0.0
    timestamps: Timestamps | None = None
    forced_tokens: Array | None = None  # [batch, steps]. A negative one ends its entry's.

    def check(self, prompt: Array, vocabulary: int) -> None:
        batch = len(prompt)
        check_layout("vocab_mask", shape_of(self.vocab_mask), (vocabulary,))
        check_layout("prefix_vocab_mask", shape_of(self.prefix_vocab_mask), (batch, vocabulary))
        check_layout("presence_mask", shape_of(self.presence_mask), (batch, vocabulary))
        check_layout("extra_decoding_ids", shape_of(self.forced_tokens), (batch, "length"))
        if not self.repetition_penalty > 0:
            raise Fail(f"repetition_penalty must be greater than 0, not {self.repetition_penalty}")
        if self.repetition_penalty != 1 or self.no_repeat_ngram_size > 0:
            HOST.check_positions("a token of the prompt", prompt, vocabulary)
        if self.forced_tokens is not None:
            HOST.check_positions("extra_decoding_ids", self.forced_tokens[self.forced_tokens >= 0], vocabulary)
        if self.timestamps is not None:
            check_position("beginning_timestamp_token_id", self.timestamps.first, vocabulary)

    def apply(self, scores: Array, sequences: Array, step: int) -> None:
        """Changes contiguous `scores` [rows, vocabulary] in place. `step` counts the new tokens of `sequences`."""
        if self.repetition_penalty != 1:
            seen = np.take_along_axis(scores, sequences, 1)
            penalised = np.where(seen < 0, seen * self.repetition_penalty, seen / self.repetition_penalty)
            np.put_along_axis(scores, sequences, penalised, 1)
        if self.no_repeat_ngram_size > 0:
            scores[repeating_tokens(sequences, self.no_repeat_ngram_size)] = FORBIDDEN
        if self.vocab_mask is not None:
            np.copyto(scores, FORBIDDEN, where=self.vocab_mask == 0)
        if self.prefix_vocab_mask is not None and step == 0:
            np.copyto(_by_entry(scores, self.prefix_vocab_mask), FORBIDDEN, where=self.prefix_vocab_mask[:, None] == 0)
        if sequences.shape[1] < self.min_length:
            _forbid(scores, self.eos)
        if self.temperature > 0 and self.temperature != 1:
            scores /= self.temperature
        if self.presence_mask is not None and self.presence_penalty:
            scores -= self.presence_mask.astype(FLOAT32) * self.presence_penalty
        if self.timestamps is not None:
            for row, sequence in zip(scores, sequences, strict=True):
                _keep_times_in_order(row, sequence, self.timestamps, self.eos)
        if self.forced_tokens is not None and step < self.forced_tokens.shape[1]:
            for beams, tokens in zip(_by_entry(scores, self.forced_tokens), self.forced_tokens, strict=True):
                if tokens[: step + 1].min() >= 0:
                    beams[:] = FORBIDDEN
                    beams[:, tokens[step]] = 0


def _by_entry(scores: Array, per_entry: Array) -> Array:
    """A view [batch, beams, vocabulary]."""
    return scores.reshape(len(per_entry), -1, scores.shape[1])


def _forbid(scores: Array, *tokens: int) -> None:
    scores[..., [token for token in tokens if 0 <= token < scores.shape[-1]]] = FORBIDDEN


def _keep_times_in_order(scores: Array, sequence: Array, special: Timestamps, eos: int) -> None:
    """After the first, times come in pairs: the end of one stretch of text, and the start of the next."""
    first, is_time = special.first, sequence >= special.first
    has_begun = is_time[:-1].any()
    is_unpaired = is_time[-1] and has_begun and not is_time[-2]
    _forbid(scores, *special.never, *(special.only_in_prompt if has_begun else ()))
    if is_unpaired:
        scores[:eos] = FORBIDDEN
    elif is_time[-1]:
        scores[first:] = FORBIDDEN
    if is_time.any():
        scores[first : sequence[is_time][-1] + (not is_unpaired)] = FORBIDDEN
    if not has_begun:
        scores[first + _LATEST_FIRST_TIMESTAMP + 1 :] = FORBIDDEN
    # A time is due when all times together are likelier than any one other token.
    times = scores[first:]
    if (peak := times.max()) > FORBIDDEN and peak + np.log(np.exp(times - peak).sum()) > scores[:first].max():
        scores[:first] = FORBIDDEN
