"""RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.eps.cpu.kernels.elementwise import assign
from arrayort.eps.cpu.kernels.recurrent import CELLS, PLANES, Cell, pack_gates, run_layer
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lowers, prepared, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.recurrent import Activation, check_sequence_lengths, checked_hidden_size
from arrayort.ops.expression import Expression, NotRecordable, record
from arrayort.ops.recurrent import activation_function

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_ZERO = np.zeros((), FLOAT32)


def _expression(chosen: Activation, clip: float | None) -> Expression:
    try:
        return record(lambda xp, x: activation_function(xp, chosen, clip)(x), FLOAT32)
    except NotRecordable as reason:
        raise Declined(f"no native {chosen.name}: {reason}") from None


@lowers(*_GATES)
def recurrent(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2, 3, 5, 6, 7])
    settings, gates, output_count = prepared(node), _GATES[node.op_type], len(node.outputs)
    recurrence = settings["recurrence"]
    if recurrence.activations[0] != recurrence.activations[-1]:
        raise Declined(f"the native {node.op_type} needs the same activations in both directions")
    cell = Cell(
        gates,
        tuple(map(_expression, recurrence.activations[0], (recurrence.clip, recurrence.clip, None))),
        resets_first=gates == 3 and not settings["reset_last"],
        has_peepholes=node.input(7) is not None,
        input_forget=bool(settings.get("input_forget")),
    )

    def time_major(x: Tensor) -> Tensor:
        return x.moveaxis(0, 1) if recurrence.batch_first else x

    def pack(w: Tensor, r: Tensor, bias: Tensor | None, peepholes: Tensor | None) -> Tensor:
        return pack_gates(w, r, bias, peepholes, gates)

    def emit(x: Tensor, w: Tensor, r: Tensor, *optional: Any, packed: Callable[[], Tensor]) -> Sequence[Tensor]:
        bias, lengths, initial_h, initial_c, peepholes = (*optional, *[None] * 5)[:5]
        others = [operand and operand.shape for operand in (bias, initial_h, initial_c, peepholes)]
        hidden, x = checked_hidden_size(recurrence, gates, x.shape, w.shape, r.shape, *others), time_major(x)
        recorder, (steps, batch, _), directions = x.recorder, x.shape, len(recurrence.backward)
        lengths = [steps] * batch if lengths is None else lengths
        check_sequence_lengths(lengths, batch, steps)
        weights, zero = packed(), recorder.tensor(_ZERO)
        states = assign(recorder.empty((PLANES, directions, batch, weights.shape[1] * weights.shape[-1])), zero)

        def plane(number: int) -> Tensor:
            return states[number : number + 1, :, :, :hidden].reshape((directions, batch, hidden))

        for number, initial in ((0, initial_h), (CELLS, initial_c)):
            if initial is not None:
                assign(plane(number), time_major(initial))
        for entry in (entry for entry, length in enumerate(lengths) if not length):  # It has no last output.
            assign(states[:, :, entry : entry + 1], zero)
        y = recorder.empty((steps, directions, batch, hidden))
        ends, backward = (recorder.tensor(np.array(numbers, INT64)) for numbers in (lengths, recurrence.backward))
        run_layer(x, weights, states, y, ends, backward, cell)
        finals = (recorder.copy(time_major(plane(number))) for number in (steps % 2, CELLS)[: output_count - 1])
        return [y.moveaxis(2, 0) if recurrence.batch_first else y, *finals]

    return Lowering("recurrent", emit, weights=(1, 2, 3, 7), pack=pack)
