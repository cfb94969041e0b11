"""RNN, GRU and LSTM of float32."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.recurrent import CELLS, PLANES, Cell, pack_gates, run_layer
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.checks.recurrent import Activation, check_sequence_lengths, checked_hidden_size
from arrayort.ops.operands import shapes
from arrayort.ops.quantization import dynamic_quantize
from arrayort.ops.quantized_products import centred
from arrayort.ops.recurrent import Layer, Weights, activation_function, lstm, recurred


def _packed(xp: LazyModule, *weights: LazyArray | None, gates: int) -> Tensor:
    w, r, bias, peepholes = (None if x is None else x.astype(FLOAT32).tensor() for x in weights)
    assert w is not None and r is not None
    return pack_gates(w, r, bias, peepholes, gates)


def _activation(xp: LazyModule, chosen: Activation, clip: float | None) -> tuple[Any, ...]:
    formula = xp.as_epilogue(activation_function(xp, chosen, clip), (2,), FLOAT32)  # type: ignore[arg-type]
    assert formula is not None
    return formula.expression, formula.numbers


@overrides(lstm)
def _quantized_lstm(
    xp: Any, x: Any, w: Weights, r: Weights, bias: Any, lengths: Sequence[int] | None, *others: Any, **settings: Any
) -> Any:
    """Runs a quantised LSTM on floats that have been rounded to the quantised values."""
    *initial, peepholes = others
    hidden = checked_hidden_size(settings["recurrence"], 4, *shapes(x, w, r, bias, *others))
    if lengths is not None and set(lengths) != {len(x)}:
        return NotImplemented
    steps, scale, zero_point = dynamic_quantize(xp, x)
    layer = Layer(gates=4, hidden=hidden, w=w.values(), r=r.values(), bias=bias, peepholes=peepholes, **settings)
    return _recurred(xp, layer, centred(steps, zero_point) * scale, lengths, initial, quantizes=True)


@overrides(recurred)
def _recurred(
    xp: LazyModule,
    layer: Layer,
    x: Any,
    lengths: Sequence[int] | None,
    initial: Sequence[LazyArray | None],
    quantizes: bool = False,
) -> Any:
    recurrence, hidden, recorder = layer.recurrence, layer.hidden, xp.recorder
    if x.dtype != FLOAT32 or recurrence.activations[0] != recurrence.activations[-1]:
        return NotImplemented
    xp.used("recurrent")
    clips = recurrence.clip, recurrence.clip, None
    functions = [_activation(xp, chosen, clip) for chosen, clip in zip(recurrence.activations[0], clips, strict=False)]
    resets_first = layer.gates == 3 and not layer.reset_last
    cell = Cell(layer.gates, tuple(functions), resets_first, layer.peepholes is not None, layer.input_forget, quantizes)

    def time_major(x: Tensor) -> Tensor:
        return x.moveaxis(0, 1) if recurrence.batch_first else x

    sequence, directions = time_major(x.tensor()), len(recurrence.backward)
    steps, batch, _ = sequence.shape
    lengths = [steps] * batch if lengths is None else lengths
    check_sequence_lengths(lengths, batch, steps)
    weights = xp.prepared(_packed, layer.w, layer.r, layer.bias, layer.peepholes, gates=layer.gates)  # type: ignore[arg-type]
    zero = recorder.constant(np.zeros((), FLOAT32))
    states = recorder.assign(recorder.empty((PLANES, directions, batch, weights.shape[1] * weights.shape[-1])), zero)

    def plane(number: int) -> Tensor:
        return states[number : number + 1, :, :, :hidden].reshape((directions, batch, hidden))

    for number, state in zip((0, CELLS), initial, strict=False):
        if state is not None:
            recorder.assign(plane(number), time_major(state.tensor()))
    for entry in (entry for entry, length in enumerate(lengths) if not length):  # An empty sequence has no last output.
        recorder.assign(states.part(2, entry, 1), zero)
    y = recorder.empty((steps, directions, batch, hidden))
    ends, backward = (recorder.constant(np.array(numbers, INT64)) for numbers in (lengths, recurrence.backward))
    run_layer(sequence, weights, states, y, ends, backward, cell)
    finals = [time_major(plane(number)) for number in (steps % 2, CELLS)[: len(initial)]]
    return tuple(map(xp.from_tensor, [y.moveaxis(2, 0) if recurrence.batch_first else y, *finals]))
