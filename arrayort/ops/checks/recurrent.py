"""The attributes and shapes of RNN, GRU and LSTM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arrayort.errors import Fail, InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice

_STATE_ITEMSIZE = 4
# Whether each direction runs from the end of the sequence.
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
# The parameters that each activation takes, with their defaults.
_PARAMETERS: dict[str, dict[str, float]] = {
    "affine": {"alpha": 1.0, "beta": 0.0},
    "elu": {"alpha": 1.0},
    "hardsigmoid": {"alpha": 0.2, "beta": 0.5},
    "leakyrelu": {"alpha": 0.01},
    "relu": {},
    "scaledtanh": {"alpha": 1.0, "beta": 1.0},
    "sigmoid": {},
    "softplus": {},
    "softsign": {},
    "tanh": {},
    "thresholdedrelu": {"alpha": 1.0},
}


class Activation(NamedTuple):
    """A function's name in lower case, with its alpha and beta if it has them."""

    name: str
    parameters: dict[str, float]


@dataclass(frozen=True)
class Recurrence:
    """The attributes that all recurrent operators share. `backward` and `activations` have an entry per direction."""

    backward: tuple[bool, ...]
    activations: tuple[tuple[Activation, ...], ...]
    clip: float | None
    hidden_size: int | None
    batch_first: bool


def checked_recurrence(
    defaults: Sequence[str],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> Recurrence:
    """`defaults` names the activations of one direction. Only functions that take an alpha or a beta consume one."""
    check_choice("direction", direction, _DIRECTIONS)
    if clip is not None and not clip > 0:
        raise Fail(f"clip is {clip}, but must be positive")
    backward, count = _DIRECTIONS[direction], len(defaults)
    names = [name.lower() for name in activations or [*defaults] * 2]
    if len(names) not in (count * len(backward), count * 2):
        raise Fail(f"direction {direction!r} needs {count * len(backward)} activations, not {list(activations)}")
    given, functions = {"alpha": iter(activation_alpha), "beta": iter(activation_beta)}, []
    for name in names:
        check_choice("an activation", name, _PARAMETERS)
        functions.append(Activation(name, {key: next(given[key], usual) for key, usual in _PARAMETERS[name].items()}))
    by_direction = tuple(functions[:count]), tuple(functions[count:])
    return Recurrence(backward, by_direction[: len(backward)], clip, hidden_size, bool(layout))


def checked_hidden_size(
    recurrence: Recurrence,
    gates: int,
    x: Shape,
    w: Shape,
    r: Shape,
    bias: Shape | None,
    initial_h: Shape | None,
    initial_c: Shape | None = None,
    peepholes: Shape | None = None,
) -> int:
    """The size of the state, once all the inputs are seen to fit it. `gates` is 1 for RNN, 3 for GRU, 4 for LSTM."""
    if len(x) != 3 or len(r) != 3:
        raise Fail(f"X and R must have rank 3, but have shapes {list(x)} and {list(r)}")
    directions, hidden = len(recurrence.backward), recurrence.hidden_size or r[2]
    state = (x[0], directions, hidden) if recurrence.batch_first else (directions, x[1], hidden)
    for name, shape, expected in (
        ("W", w, (directions, gates * hidden, x[2])),
        ("R", r, (directions, gates * hidden, hidden)),
        ("B", bias, (directions, 2 * gates * hidden)),
        ("initial_h", initial_h, state),
        ("initial_c", initial_c, state),
        ("P", peepholes, (directions, 3 * hidden)),
    ):
        if shape not in (None, expected):
            raise InvalidArgument(f"{name} must have shape {list(expected)}, not {list(shape or ())}")
    check_size(state, _STATE_ITEMSIZE)
    return hidden


def check_sequence_lengths(lengths: Sequence[int], batch: int, steps: int) -> None:
    """There is a length for each sequence of the batch, and none is negative or above `steps`."""
    if not isinstance(lengths, list | tuple) or len(lengths) != batch or not all(isinstance(n, int) for n in lengths):
        raise InvalidArgument(f"the sequence lengths must have shape [{batch}], but are {lengths}")
    for length in lengths:
        if not 0 <= length <= steps:
            raise InvalidArgument(f"sequence length {length} is outside [0, {steps}]")
