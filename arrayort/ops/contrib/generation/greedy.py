"""Writes one sequence for each entry, from the likeliest tokens or from drawn ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from arrayort.array.dtypes import FLOAT64, INT32
from arrayort.array.host import HOST
from arrayort.array.protocol import Array
from arrayort.ops.activation import softmax
from arrayort.ops.contrib.generation.decoding import Decoding
from arrayort.ops.contrib.generation.rules import Rules

_MODULUS, _MULTIPLIER = 2**31 - 1, 16807


def generated(model: Decoding, rules: Rules, choose: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The sequences, and the last scores. As in ONNX Runtime, padding replaces the token that ends a sequence."""
    batch, start = model.prompt.shape
    sequences, has_ended = HOST.full((batch, model.max_length), model.pad, INT32), np.zeros(batch, bool)
    sequences[:, :start] = model.prompt
    logits = model.start()
    rules.check(model.prompt, logits.shape[1])
    for length in range(start, model.max_length):
        if length > start:
            logits = model.advance(sequences[:, :length], np.arange(batch))
        scores = logits.copy()
        rules.apply(scores, sequences[:, :length], length - start)
        tokens = choose(scores)
        has_ended |= tokens == rules.eos
        if has_ended.all():
            break
        sequences[:, length] = np.where(has_ended, model.pad, tokens)
    return sequences, scores


@dataclass
class NucleusSampler:
    """Draws among the likeliest tokens whose probabilities add up to `top_p`."""

    top_p: float
    min_tokens_to_keep: int
    filter_value: float
    from_likeliest: bool  # The attribute `custom`.
    state: int  # At first the seed.

    def __call__(self, scores: Array) -> Array:
        """Also sets the scores of the other tokens to `filter_value`."""
        order = np.argsort(-scores if self.from_likeliest else scores, 1)
        ranked = np.take_along_axis(scores, order, 1)
        totals = softmax(HOST, ranked).cumsum(1)
        if self.from_likeliest:
            ranked[:, 1:][totals[:, :-1] > self.top_p] = self.filter_value
        else:
            count = max(scores.shape[1] - self.min_tokens_to_keep, 1)
            ranked[:, :count][totals[:, :count] <= 1 - np.float32(self.top_p)] = self.filter_value
        np.put_along_axis(scores, order, ranked, 1)
        bounds = np.exp(scores.astype(FLOAT64) - scores.max(1, keepdims=True)).cumsum(1)
        return np.array([row[:-1].searchsorted(self._uniform() * row[-1], "right") for row in bounds])

    def _uniform(self) -> float:
        """A double from two steps of Park and Miller's generator, as libstdc++ makes one for ONNX Runtime."""
        low = (self.state % _MODULUS or 1) * _MULTIPLIER % _MODULUS
        self.state = low * _MULTIPLIER % _MODULUS
        return (low - 1 + (self.state - 1) * (_MODULUS - 1)) / (_MODULUS - 1) ** 2
