"""Linear attention over several tokens. On a CPU the plain recurrence is quicker than the definition's products."""

from math import prod
from typing import Any

from arrayort.array.checks import Shape, broadcast_shapes
from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.delta_rule import Recurrence, recur
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.contrib.delta_rule import Tokens, through_chunks


@overrides(through_chunks)
def _through_chunks(xp: Any, tokens: Tokens, state: Any) -> Any:
    query, key, value, decay, beta = tokens
    shared = [x for x in (key, value, decay, beta, state) if x is not None]
    heads = broadcast_shapes(*[x.shape[:-2] for x in shared])
    reading = broadcast_shapes(heads, query.shape[:-2])
    (length, key_size), value_size = key.shape[-2:], value.shape[-1]
    if any(x.dtype != FLOAT32 or not x.size for x in (query, *shared)):
        return NotImplemented
    if reading != heads and heads != (*reading[:-1], 1):
        return NotImplemented

    def dense(x: Any, leading: Shape = heads) -> Tensor:
        return xp.broadcast_to(x, (*leading, *x.shape[-2:])).tensor(in_c_order=True)

    kept = xp.ones((length, 1), FLOAT32) if decay is None else xp.exp(decay)
    last = xp.assign(xp.recorder.empty((*heads, key_size, value_size)), state)
    output, writes = (xp.recorder.empty((*leading, length, value_size)) for leading in (reading, heads))
    inputs = dense(query, reading), dense(key), dense(value), dense(kept), None if beta is None else dense(beta)
    sizes = prod(reading) // prod(heads), length, key_size, value_size, kept.shape[-1]
    xp.recorder.launch(recur, prod(heads), Recurrence(*inputs, last, output, writes, *sizes))
    xp.used("linear attention")
    return tuple(map(xp.from_tensor, (output, writes, last)))
