"""Rotary position embeddings."""

from functools import partial

from arrayort.eps.cpu.kernels import ceil_div, task_range
from arrayort.eps.cpu.kernels.epilogue import Lines
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged
from arrayort.eps.cpu.tensor import Tensor
from arrayort.ops.checks.indices import check_position

_ELEMENT_WORK = 12


def _rotate(
    k: TaskBuilder,
    tensors: tuple[Lines, Lines, Lines, Lines, Lines],
    head_strides: tuple[Staged, Staged],
    sizes: tuple[Staged, Staged, Staged, Staged],
    table_shape: tuple[Staged, Staged],
    step: Staged,
    per_task: Staged,
    *,
    interleaved: bool,
) -> None:
    (x, out, positions, cos, sin), (tokens, length, heads, size), (table_rows, pairs) = tensors, sizes, table_shape

    def turn(source: Pointer, to: Pointer, position: Staged) -> None:
        for pair, mask in k.vectors(pairs):
            c, s, two = cos.read(0, position, pair, mask), sin.read(0, position, pair, mask), k.integer(2)
            places = (2 * pair, 2 * pair + 1) if interleaved else (pair, pair + pairs)
            a, b = ((source + at).gather(two, mask) if interleaved else source.load(at, mask) for at in places)
            for at, value in zip(places, (c * a - s * b, s * a + c * b), strict=True):
                if interleaved:
                    (to + at).scatter(two, value, mask)
                else:
                    to.store(at, value, mask)
        for index, mask in k.vectors(size, start=2 * pairs):
            to.store(index, source.load(index, mask), mask)

    for token in task_range(k, tokens, per_task):
        entry, place = token // length, token % length
        position = positions.at(entry, place)[0] + place * step
        for valid in k.cases((position >= 0) & (position < table_rows)):
            if not valid:
                k.refuse(position)
                continue
            for head in k.range(heads):
                turn(
                    x.at(entry, place) + head * head_strides[0], out.at(entry, place) + head * head_strides[1], position
                )


def rotate_into(
    out: Tensor, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool, counting: bool = False
) -> Tensor:
    """`x` and `out` are [batch, heads, length, size], and `positions` of the tables' rows broadcast to [batch, length].

    With `counting`, each token's place in its sequence is added to its position.
    """
    if not out.size:
        return out
    recorder, (batch, heads, length, size) = x.recorder, x.shape
    x, cos, sin = x.with_dense_lines(), cos.with_dense_lines(), sin.with_dense_lines()
    positions, per_task = (
        positions.broadcast_to((batch, length)),
        ceil_div(batch * length, recorder.task_count(x.size * _ELEMENT_WORK)),
    )
    by_token = Lines(x, *x.strides[::2]), Lines(out, *out.strides[::2]), Lines(positions, *positions.strides)
    recorder.launch(
        _rotate,
        ceil_div(batch * length, per_task),
        (*by_token, Lines(cos, 0, cos.strides[0]), Lines(sin, 0, sin.strides[0])),
        (x.strides[1], out.strides[1]),
        (batch * length, length, heads, size),
        cos.shape,
        int(counting),
        per_task,
        refusal=partial(check_position, "position", count=cos.shape[0]),
        interleaved=interleaved,
    )
    return out
