"""Which layers to give more bits: those that do the most harm for what they save, and as few as the budget allows."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from math import inf, isfinite
from typing import NamedTuple, TypeAlias

from arrayort.quantizer.layers import Layer
from arrayort.quantizer.measuring import Error
from arrayort.quantizer.methods import Method

Choice: TypeAlias = tuple[Layer, Method]
Plan: TypeAlias = dict[Layer, Method]

# The error on further inputs scatters about that on the held-out ones, so the search leaves room for the larger of
# some standard errors and a share of the budget.
_STANDARD_ERRORS, _LEAST_ROOM = 2, 0.03


def _shares(harms: Mapping[Choice, float]) -> dict[Choice, float]:
    total = sum(harm for harm in harms.values() if isfinite(harm)) or 1
    return {choice: harm / total for choice, harm in harms.items()}


def retreats(
    ladders: Mapping[Layer, Sequence[Method]], harms: Mapping[Choice, Error], cost: Callable[[Layer, Method], float]
) -> list[Choice]:
    """The choices in the order in which to give them up.

    The layers' errors are about independent, so their squares add up. A user's metric may be too coarse to tell layers
    apart, so it counts for half. Choices whose harm is too small to be worth measuring come last.
    """
    by_squares = _shares({choice: harm.relative**2 for choice, harm in harms.items()})
    by_metric = _shares({choice: max(harm.value, 0) ** 2 for choice, harm in harms.items()})
    ranks: dict[Choice, tuple[bool, float]] = {}
    for layer, methods in ladders.items():
        worth = inf
        for method, following in pairwise(methods):
            if (choice := (layer, method)) in harms:
                # Where the outputs' shapes have changed, only the metric can tell.
                share = by_metric[choice] + (by_squares[choice] if isfinite(by_squares[choice]) else 0)
                worth = min(worth, share / max(cost(layer, following) - cost(layer, method), layer.size))
            ranks[choice] = choice not in harms, -worth
    return sorted(ranks, key=ranks.__getitem__)


def plan_after(ladders: Mapping[Layer, Sequence[Method]], given_up: Sequence[Choice]) -> Plan:
    gone = set(given_up)
    return {layer: next(m for m in methods if (layer, m) not in gone) for layer, methods in ladders.items()}


class Found(NamedTuple):
    retreats: int
    error: Error


def fewest_retreats(count: int, error_after: Callable[[int], Error], max_error: float) -> Found:
    """By bisection below `count`, after which no layer would be left. If all trials fail, the closest."""
    errors: dict[int, Error] = {}
    failed, passed, trial = -1, count, 0
    while passed - failed > 1:
        error = errors[trial] = error_after(trial)
        room = max(_STANDARD_ERRORS * error.uncertainty, _LEAST_ROOM * max_error)
        failed, passed = (failed, trial) if error.value + room <= max_error else (trial, passed)
        trial = (failed + passed) // 2
    if passed == count:
        passed = min(errors, key=lambda tried: errors[tried].value)
    return Found(passed, errors[passed])
