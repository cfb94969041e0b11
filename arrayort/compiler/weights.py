"""Weights, and what overrides learn and make from them before any run.

Layers of one shape share a fragment, so a trace must not depend on a weight's values. Instead the trace states each use
of the weights, and every group that shares the fragment repeats those uses on its own weights.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from arrayort.array.protocol import Array
from arrayort.compiler.recorder import Recorder
from arrayort.compiler.tensor import Buffer, Form, Tensor
from arrayort.compiler.terms import Term, evaluated, term_key

# Preparations of a weight are kept for the session up to this multiple of its size. A weight that is sliced to each
# input's length would otherwise be kept once for every length.
_MOST_GROWTH, _SPARE_BYTES = 16, 1 << 20


class Weight:
    """A constant input of one node."""

    __slots__ = ("array", "form", "identity", "is_droppable")

    def __init__(self, array: Array, identity: int, is_droppable: bool) -> None:
        self.array: Array | None = array  # None once dropped, when only the prepared form is needed.
        self.form, self.identity, self.is_droppable = Form.of(array), identity, is_droppable


Weights: TypeAlias = Sequence[Weight | None]  # For each of a group's arguments, its weight if it is a constant.
# Runs `function(xp, *arrays, **settings)` once, and gives its result.
Evaluator: TypeAlias = Callable[[Callable[..., Any], Sequence[Array | None], Mapping[str, Hashable]], Array]


@dataclass(frozen=True)
class Use:
    """One question about weights, or one preparation of them: `function`, applied to terms that follow from weights."""

    function: Callable[..., Any]
    settings: tuple[tuple[str, Hashable], ...]
    term_keys: tuple[Hashable, ...]
    # The group's arguments that the terms read, in the order in which `term_keys` numbers them.
    arguments: tuple[int, ...]
    terms: Sequence[Term | None] = field(compare=False)

    @staticmethod
    def of(function: Callable[..., Any], terms: Sequence[Term | None], settings: Mapping[str, Hashable]) -> "Use":
        numbers: dict[int, int] = {}
        keys = tuple([term and term_key(term, numbers) for term in terms])
        return Use(function, tuple(settings.items()), keys, tuple(numbers), terms)


class WeightStore:
    """A session's answers about weights, and its prepared weights. Nodes that share a weight share both."""

    def __init__(self, evaluate: Evaluator, on_kept: Callable[[Sequence[Array]], None]) -> None:
        self._evaluate, self.on_kept = evaluate, on_kept
        self._results: dict[Hashable, Any] = {}
        self._kept_bytes: dict[tuple[int, ...], int] = {}

    def answer(self, use: Use, weights: Weights) -> Hashable:
        arrays, key = _arrays(weights), _key(use, weights)
        if key not in self._results:
            self._results[key] = use.function(*_operands(use, arrays))
        return self._results[key]

    def prepared(self, use: Use, weights: Weights) -> Array:
        # Read the arrays before looking for a result, since another thread may be dropping them.
        arrays, key = _arrays(weights), _key(use, weights)
        if key in self._results:
            return self._results[key]
        result = self._evaluate(use.function, _operands(use, arrays), dict(use.settings))
        spent = self._kept_bytes.get(key[-1])
        original = sum([array.nbytes for at in use.arguments if (array := arrays[at]) is not None])
        if spent is not None and spent > _MOST_GROWTH * original + _SPARE_BYTES:
            return result
        self._kept_bytes[key[-1]] = (spent or 0) + result.nbytes
        self.on_kept([result])
        return self._results.setdefault(key, result)


def _arrays(weights: Weights) -> list[Array | None]:
    return [None if weight is None else weight.array for weight in weights]


def _key(use: Use, weights: Weights) -> tuple[Any, ...]:
    identities = tuple([weight.identity for at in use.arguments if (weight := weights[at])])
    return use.function, use.settings, use.term_keys, identities


def _operands(use: Use, arrays: Sequence[Array | None]) -> list[Array | None]:
    if any(arrays[at] is None for at in use.arguments):
        raise AssertionError("an override used a dropped weight in a new way, which must not depend on sizes")
    return [None if term is None else evaluated(term, arrays) for term in use.terms]


class WeightUses:
    """The questions and preparations of one trace."""

    def __init__(self, store: WeightStore, weights: Weights) -> None:
        self.store, self._weights = store, weights
        self.answers: dict[Use, Hashable] = {}

    def answer(self, question: Callable[..., Hashable], terms: Sequence[Term | None]) -> Hashable:
        use = Use.of(question, terms, {})
        return self.answers.setdefault(use, self.store.answer(use, self._weights))

    def prepared(
        self,
        recorder: Recorder,
        function: Callable[..., Any],
        terms: Sequence[Term | None],
        settings: Mapping[str, Hashable],
    ) -> Tensor:
        use = Use.of(function, terms, settings)
        return Tensor(recorder, Buffer(prepared=use), *Form.of(self.store.prepared(use, self._weights)))
