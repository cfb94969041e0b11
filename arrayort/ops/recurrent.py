"""RNN, GRU and LSTM: one step function each, and one loop over time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from arrayort.array.dtypes import INT64, accumulator
from arrayort.array.overriding import leave_to_numpy, overridable
from arrayort.array.protocol import Array, ArrayModule, Function, Unary
from arrayort.interruption import stop_if_terminated
from arrayort.ops import activation
from arrayort.ops.checks import Shape
from arrayort.ops.checks.recurrent import (
    Activation,
    Recurrence,
    check_sequence_lengths,
    checked_hidden_size,
    checked_recurrence,
)
from arrayort.ops.operands import shapes
from arrayort.ops.precision import widen
from arrayort.ops.registry import Preparation, op
from arrayort.ops.traits import Trait

# From one time step's projected input and the states, the hidden one first, to the next states.
Step: TypeAlias = Callable[..., tuple[Array, ...]]

_UNROLLED = "no kernel has its cell, and each new length would unroll its steps anew"
_FUNCTIONS: dict[str, Function] = {
    "affine": lambda xp, x, alpha, beta: alpha * x + beta,
    "elu": activation.elu,
    "hardsigmoid": activation.hard_sigmoid,
    "leakyrelu": activation.leaky_relu,
    "relu": activation.relu,
    "scaledtanh": lambda xp, x, alpha, beta: alpha * xp.tanh(beta * x),
    "sigmoid": activation.sigmoid,
    "softplus": activation.softplus,
    "softsign": activation.softsign,
    "tanh": lambda xp, x: xp.tanh(x),
    "thresholdedrelu": activation.thresholded_relu,
}


class Weights(NamedTuple):
    """W or R in any storage. `shape` is [directions, outputs, depth], and `multiply(direction, rows)` takes
    [n, depth] to [n, outputs]."""

    shape: Shape
    multiply: Callable[[int, Array], Array]
    values: Callable[[], Array]  # As floats.


class Layer(NamedTuple):
    """A node's weights and attributes, which have passed its checks."""

    recurrence: Recurrence
    gates: int  # 1 for RNN, 3 for GRU and 4 for LSTM.
    hidden: int
    w: Array
    r: Array
    bias: Array | None
    peepholes: Array | None = None
    reset_last: bool = False
    input_forget: bool = False


def _rnn_attributes(**attributes: Any) -> dict[str, Any]:
    return {"recurrence": checked_recurrence(["Tanh"], **attributes)}


def _gru_attributes(*, linear_before_reset: int = 0, **attributes: Any) -> dict[str, Any]:
    recurrence = checked_recurrence(["Sigmoid", "Tanh"], **attributes)
    return {"recurrence": recurrence, "reset_last": bool(linear_before_reset)}


def lstm_attributes(*, input_forget: int = 0, **attributes: Any) -> dict[str, Any]:
    """The keywords of `lstm`, from a node's attributes."""
    recurrence = checked_recurrence(["Sigmoid", "Tanh", "Tanh"], **attributes)
    return {"recurrence": recurrence, "input_forget": bool(input_forget)}


def _define(op_type: str, gates: int, prepare: Preparation) -> None:
    traits = Trait.MULTIPLIES | Trait.HAS_WEIGHTS

    @op(op_type, since=7, host=("sequence_lens",), prepare=prepare, weights=(1, 2, 3, 7), traits=traits)
    def recurrent(
        xp: ArrayModule,
        x: Array,
        w: Array,
        r: Array,
        bias: Array | None = None,
        sequence_lens: Sequence[int] | None = None,
        initial_h: Array | None = None,
        initial_c: Array | None = None,
        peepholes: Array | None = None,
        *,
        recurrence: Recurrence,
        output_count: int,
        **variant: bool,
    ) -> tuple[Array, ...]:
        hidden = checked_hidden_size(recurrence, gates, *shapes(x, w, r, bias, initial_h, initial_c, peepholes))
        layer = Layer(recurrence, gates, hidden, w, r, bias, peepholes, **variant)
        return recurred(xp, layer, x, sequence_lens, [initial_h, initial_c][: 1 + (gates == 4)])[:output_count]


_define("RNN", 1, _rnn_attributes)
_define("GRU", 3, _gru_attributes)
_define("LSTM", 4, lstm_attributes)


@overridable
def recurred(
    xp: ArrayModule, layer: Layer, x: Array, lengths: Sequence[int] | None, initial: Sequence[Array | None]
) -> tuple[Array, ...]:
    """Every hidden state, and then the last value of each state."""
    leave_to_numpy(xp, _UNROLLED)
    w, recurrence, hidden = _dense(xp, layer.w), layer.recurrence, layer.hidden
    if layer.gates == 4:
        settings: dict[str, Any] = {"recurrence": recurrence, "input_forget": layer.input_forget}
        return lstm(
            xp, x, w, _dense(xp, layer.r), layer.bias, lengths, initial[0], initial[1], layer.peepholes, **settings
        )
    if layer.gates == 1:
        return _unrolled(
            xp, partial(_rnn_step, xp, layer), x, w, _summed(layer.bias), lengths, initial, hidden, recurrence
        )
    # The reset gate may scale the recurrent bias, so only the input's is added beforehand.
    biases = xp.zeros((len(layer.w), 6 * hidden), accumulator(x.dtype)) if layer.bias is None else widen(layer.bias)
    step_for = partial(_gru_step, xp, layer, biases[:, 3 * hidden :])
    return _unrolled(xp, step_for, x, w, biases[:, : 3 * hidden], lengths, initial, hidden, recurrence)


def _rnn_step(xp: ArrayModule, layer: Layer, direction: int) -> Step:
    (chosen,), weights = layer.recurrence.activations[direction], widen(layer.r[direction]).T
    f = activation_function(xp, chosen, layer.recurrence.clip)
    return lambda given, h: (f(given + xp.matmul(h, weights)),)


def _gru_step(xp: ArrayModule, layer: Layer, biases: Array, direction: int) -> Step:
    recurrence, hidden = layer.recurrence, layer.hidden
    f, g = (activation_function(xp, chosen, recurrence.clip) for chosen in recurrence.activations[direction])
    weights, gates, candidate = widen(layer.r[direction]).T, slice(2 * hidden), slice(2 * hidden, None)

    def recalled(h: Array, part: slice) -> Array:
        return xp.matmul(h, weights[:, part]) + biases[direction, part]

    def step(given: Array, h: Array) -> tuple[Array]:
        opened = f(given[:, gates] + recalled(h, gates))
        update, reset = opened[:, :hidden], opened[:, hidden:]
        memory = reset * recalled(h, candidate) if layer.reset_last else recalled(reset * h, candidate)
        return ((1 - update) * g(given[:, candidate] + memory) + update * h,)

    return step


@overridable
def lstm(
    xp: ArrayModule,
    x: Array,
    w: Weights,
    r: Weights,
    bias: Array | None = None,
    sequence_lens: Sequence[int] | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    recurrence: Recurrence,
    input_forget: bool,
) -> tuple[Array, ...]:
    """Y, Y_h and Y_c. W multiplies the whole sequence at once, and R each step's state.

    Only DynamicQuantizeLSTM reaches its override, since `recurred` ends a trace first.
    """
    leave_to_numpy(xp, _UNROLLED)
    hidden = checked_hidden_size(recurrence, 4, *shapes(x, w, r, bias, initial_h, initial_c, peepholes))
    inlet, outlet, forget, candidate = (slice(gate * hidden, (gate + 1) * hidden) for gate in range(4))

    def step_for(direction: int) -> Step:
        functions = recurrence.activations[direction]
        f, g = (activation_function(xp, chosen, recurrence.clip) for chosen in functions[:2])
        squash = activation_function(
            xp, functions[2], clip=None
        )  # As in ONNX Runtime, the cell's state is never clipped.
        peeps = None if peepholes is None else widen(peepholes[direction])

        def gate(sums: Array, part: slice, c: Array) -> Array:
            return f(sums[:, part] if peeps is None else sums[:, part] + peeps[part] * c)

        def step(given: Array, h: Array, c: Array) -> tuple[Array, Array]:
            sums = given + r.multiply(direction, h)
            admitted = gate(sums, inlet, c)
            c = (1 - admitted if input_forget else gate(sums, forget, c)) * c + admitted * g(sums[:, candidate])
            return gate(sums, outlet, c) * squash(c), c

        return step

    return _unrolled(xp, step_for, x, w, _summed(bias), sequence_lens, [initial_h, initial_c], hidden, recurrence)


def _dense(xp: ArrayModule, weights: Array) -> Weights:
    wide = widen(weights)
    return Weights(weights.shape, lambda direction, rows: xp.matmul(rows, wide[direction].T), lambda: wide)


def _summed(bias: Array | None) -> Array | None:
    """The input's bias plus the recurrent one, which lie side by side."""
    return None if bias is None else widen(bias).reshape(bias.shape[0], 2, bias.shape[1] // 2).sum(1)


def activation_function(xp: ArrayModule, chosen: Activation, clip: float | None) -> Unary:
    function = partial(_FUNCTIONS[chosen.name], xp, **chosen.parameters)
    return function if clip is None else lambda x: function(xp.minimum(xp.maximum(x, -clip), clip))


def _unrolled(
    xp: ArrayModule,
    step_for: Callable[[int], Step],
    x: Array,
    w: Weights,
    bias: Array | None,
    lengths: Sequence[int] | None,
    initial: Sequence[Array | None],
    hidden: int,
    recurrence: Recurrence,
) -> tuple[Array, ...]:
    """Every hidden state, which is zero past a sequence's end, and then the last value of each state.

    Quantised weights scale a product's rows by their common range, so the rows that share a product are those that do
    in ONNX Runtime: sequences start together in either direction, and one that has ended has a hidden state of zero.
    """

    def time_major(array: Array) -> Array:
        return array.swapaxes(0, 1) if recurrence.batch_first else array

    (steps, batch, depth), directions = time_major(x).shape, len(recurrence.backward)
    lengths = [steps] * batch if lengths is None else lengths
    check_sequence_lengths(lengths, batch, steps)
    ends, shortest, longest = xp.asarray(lengths, INT64)[:, None], min(lengths, default=0), max(lengths, default=0)
    rows, wide = widen(time_major(x)[:longest]).reshape(longest * batch, depth), accumulator(x.dtype)
    y = xp.zeros((steps, directions, batch, hidden), x.dtype)
    finals = [xp.empty((directions, batch, hidden), x.dtype) for _ in initial]
    for direction, backward in enumerate(recurrence.backward):
        step, given = step_for(direction), w.multiply(direction, rows).reshape(longest, batch, w.shape[1])
        if bias is not None:
            given += bias[direction]
        if is_mirrored := backward and shortest < longest:
            given = _mirrored(xp, given, ends)
        states = [xp.zeros((batch, hidden), wide) if s is None else widen(time_major(s)[direction]) for s in initial]
        output = states[0]
        for time in range(longest)[:: -1 if backward and not is_mirrored else 1]:
            stop_if_terminated()
            stepped = step(given[time], output, *states[1:])
            if time < shortest:
                states, output = list(stepped), stepped[0]
            else:
                states = [xp.where(time < ends, new, old) for new, old in zip(stepped, states, strict=True)]
                output = xp.where(time < ends, stepped[0], 0)
            y[time, direction] = output
        if is_mirrored:
            y[:longest, direction] = _mirrored(xp, y[:longest, direction], ends)
        for final, state in zip(finals, states, strict=True):
            final[direction] = xp.where(ends > 0, state, 0)  # An empty sequence has no last output.
    return y.transpose(2, 0, 1, 3) if recurrence.batch_first else y, *map(time_major, finals)


def _mirrored(xp: ArrayModule, x: Array, ends: Array) -> Array:
    """[time, batch, features], with each sequence reversed up to its end."""
    times = xp.arange(x.shape[0])[:, None, None]
    return xp.take_along_axis(x, xp.where(times < ends, ends - 1 - times, times), 0)
