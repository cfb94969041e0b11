"""Beam search: each entry keeps its likeliest beginnings, and the best of the sequences that have ended."""

from bisect import insort
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.array.host import HOST
from arrayort.array.protocol import Array
from arrayort.limits import check_size
from arrayort.ops.contrib.generation.decoding import Decoding
from arrayort.ops.contrib.generation.rules import Rules

# All beams of an entry start alike. With this score for all but the first, they do not all choose the same token.
_DUPLICATE = -1e9
_SAMPLE_STRIDE = 16


class Found(NamedTuple):
    sequences: Array  # [batch, returned, max_length]
    sequence_scores: Array  # [batch, returned]
    token_scores: Array  # [steps, batch, beams, vocabulary], with no steps unless they are asked for.
    first_scores: Array  # [batch, vocabulary]: the log-probabilities after the prompt.


class _Ended:
    """The best whole sequences of one entry, with their scores, from the best down."""

    def __init__(self, capacity: int, length_penalty: float) -> None:
        self.best: list[tuple[float, Array]] = []
        self._capacity, self._length_penalty = capacity, np.float32(length_penalty)

    @property
    def is_full(self) -> bool:
        return len(self.best) == self._capacity

    def score(self, log_probability: float, length: int) -> float:
        return float(log_probability / np.float32(length) ** self._length_penalty)

    def add(self, sequence: Array, log_probability: float) -> None:
        insort(self.best, (self.score(log_probability, len(sequence)), sequence.copy()), key=lambda kept: -kept[0])
        del self.best[self._capacity :]


@dataclass(frozen=True)
class BeamSearch:
    model: Decoding
    rules: Rules
    returned: int
    length_penalty: float
    early_stopping: bool
    keeps_token_scores: bool

    def run(self) -> Found:
        model, beams, (batch, start) = self.model, self.model.beams, self.model.prompt.shape
        sequences = HOST.full((batch * beams, model.max_length), self.model.pad, INT32)
        sequences[:, :start] = model.prompt.repeat(beams, 0)
        first_scores = _log_softmax(model.start())
        vocabulary, steps = first_scores.shape[1], model.max_length - start
        self.rules.check(model.prompt, vocabulary)
        check_size((batch * beams, vocabulary), FLOAT32.itemsize)
        token_scores = HOST.zeros((steps if self.keeps_token_scores else 0, batch, beams, vocabulary), FLOAT32)
        scores, parents = first_scores.repeat(beams, 0), np.arange(batch * beams)
        totals = np.where(parents % beams, _DUPLICATE, 0).astype(FLOAT32)
        ended, active = [_Ended(beams, self.length_penalty) for _ in range(batch)], list(range(batch))
        for length in range(start, model.max_length):
            if length > start:
                scores = _log_softmax(model.advance(sequences[:, :length], parents))
            self.rules.apply(scores, sequences[:, :length], length - start)
            scores += totals[:, None]
            if self.keeps_token_scores:
                token_scores[length - start, active] = scores.reshape(batch, beams, vocabulary)[active]
            parents, tokens, totals, active = self._choose(scores, sequences[:, :length], ended, active)
            sequences[:, :length], sequences[:, length] = sequences[parents, :length], tokens
            if not active:
                break
        for entry in active:
            for row in range(entry * beams, (entry + 1) * beams):
                ended[entry].add(sequences[row], totals[row])
        return Found(*self._best(ended), token_scores, first_scores)

    def _choose(
        self, scores: Array, sequences: Array, ended: list[_Ended], active: list[int]
    ) -> tuple[Array, Array, Array, list[int]]:
        """Each row's parent, new token and log-probability, and the entries that go on."""
        beams, (rows, vocabulary), length = self.model.beams, scores.shape, sequences.shape[1]
        parents, tokens, totals = np.arange(rows), np.full(rows, self.model.pad, INT32), np.zeros(rows, FLOAT32)
        # At most one candidate of each beam ends its sequence, so twice as many as beams are enough.
        by_entry = scores.reshape(len(ended), -1)
        candidates = np.stack([_highest(row, 2 * beams) for row in by_entry])
        candidate_scores = np.take_along_axis(by_entry, candidates, 1)
        going_on = []
        for entry in active:
            first_row = row = entry * beams
            for rank, (candidate, score) in enumerate(zip(candidates[entry], candidate_scores[entry], strict=True)):
                beam, token = divmod(int(candidate), vocabulary)
                if token != self.rules.eos:
                    parents[row], tokens[row], totals[row] = first_row + beam, token, score
                    if (row := row + 1) == first_row + beams:
                        break
                elif rank < beams:
                    ended[entry].add(sequences[first_row + beam], score)
            # ONNX Runtime steps through the candidates by `beams` here, not by twice that, so an entry after the first
            # looks partly at earlier entries' candidates. That decides when the entry stops, and so its tokens.
            hope = ended[entry].score(candidate_scores.ravel()[first_row : first_row + 2 * beams].max(), length)
            if not ended[entry].is_full or (not self.early_stopping and hope > ended[entry].best[-1][0]):
                going_on.append(entry)
        return parents, tokens, totals, going_on

    def _best(self, ended: list[_Ended]) -> tuple[Array, Array]:
        sequences = np.full((len(ended), self.returned, self.model.max_length), self.model.pad, INT32)
        scores = np.empty(sequences.shape[:2], FLOAT32)
        for entry, each in enumerate(ended):
            for rank, (score, sequence) in enumerate(each.best[: self.returned]):
                scores[entry, rank], sequences[entry, rank, : len(sequence)] = score, sequence
        return sequences, scores


def _log_softmax(logits: Array) -> Array:
    """A fresh, contiguous array. The operator's definition takes three more passes, for digits that no rank needs."""
    shifted = np.subtract(logits, logits.max(1, keepdims=True), order="C")
    shifted -= np.log(np.exp(shifted).sum(1, keepdims=True))
    return shifted


def _highest(scores: Array, count: int) -> Array:
    """The positions of the highest scores, from the best down. Among equals the first wins, and NaN comes last."""
    # The best of a sample bound the best of all from below, so only a few scores need sorting.
    sample = scores[:: min(len(scores) // count, _SAMPLE_STRIDE)]
    contenders = np.flatnonzero(~(scores < np.partition(sample, -count)[-count]))
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]
