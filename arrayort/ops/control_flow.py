"""Operators that run other graphs. They get each as a callable, which already holds the values that it captures."""

from collections.abc import Collection, Mapping, Sequence
from math import inf, prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from arrayort.array.dtypes import BOOL, INT64, zero_of
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.limits import OBJECT_BYTES, check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.control_flow import common_length, scan_directions, scan_lengths, scan_settings
from arrayort.ops.checks.sequences import stacked_part
from arrayort.ops.registry import Type, op
from arrayort.ops.sequences import detached

_LEAST_REPEATED = 4  # Iterations that are worth handing over.
_MOST_REPEATED, _MOST_REPEATED_BYTES = 4096, 16 << 20  # At a time, as the rows are allocated ahead.
_MOST_REFUSALS = 2


class Cycle(NamedTuple):
    """How each iteration's inputs follow from the one before. All numbers but `most` and the strides are positions."""

    most: int
    carried: Mapping[int, int]  # For an input, the output that it was.
    strides: Mapping[int, int]  # For an input that is a row of a longer array, the bytes to the next row.
    stacked: Collection[int]  # The outputs that are kept from every iteration.
    condition: int | None = None  # The output that ends the loop when it is false.


class Body(Protocol):
    def __call__(self, *inputs: Any) -> Sequence[Any]:
        """Runs the graph once."""

    def repeat(self, inputs: Sequence[Any], cycle: Cycle) -> tuple[int, list[Any]] | None:
        """Runs iterations without Python between them, or gives None if it cannot. The body must just have run.

        It gives their number and the last one's outputs, except that the stacked outputs have a row for each.
        """

    @property
    def input_types(self) -> Sequence[Type]:
        """What is known at load of each input, or of the tensors within it."""

    @property
    def output_count(self) -> int: ...

    def input_rank(self, position: int) -> int:
        """For an input whose rank is known at load."""

    def expected_outputs(self, shapes: Sequence[Shape | None]) -> list[tuple[DType | None, Shape]]:
        """What inputs of these shapes (None for non-tensors) would give. A size that only a run could tell is 0."""


class _Rows:
    """The scan outputs of each iteration. An endless loop must not fill the memory with them."""

    def __init__(self) -> None:
        self.count = 0
        self._parts: list[Sequence[Array]] = []  # Each has one or more rows of every output.

    def append(self, row: Sequence[Array]) -> None:
        self.extend(1, [detached(element)[None] for element in row])

    def extend(self, count: int, columns: Sequence[Array]) -> None:
        self.count += count
        for column in columns:
            check_size((self.count, *column.shape[1:]), column.dtype.itemsize)
        if columns:
            check_size((self.count,), OBJECT_BYTES)
            self._parts.append(columns)

    def room(self) -> int:
        """How many rows to compute in one go."""
        row_bytes = sum(prod(x.shape[1:]) * x.dtype.itemsize for part in self._parts[-1:] for x in part)
        return min(_MOST_REPEATED, _MOST_REPEATED_BYTES // max(row_bytes, 1))

    def stacked(self, xp: ArrayModule) -> list[Array]:
        columns = list(zip(*self._parts, strict=True))
        for parts in columns:
            stacked_part([x.shape[1:] for x in parts], 0)
        return [xp.concatenate(list(parts), 0) for parts in columns]


@op("If", since=1, host=("condition",))
def if_(xp: ArrayModule, condition: bool, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple(then_branch() if scalar("the condition", condition) else else_branch())


@op("Loop", since=1, host=("trip_count", "condition"))
def loop(
    xp: ArrayModule, trip_count: int | None = None, condition: bool | None = None, *initial: Any, body: Body
) -> tuple[Any, ...]:
    # A counted loop without a condition ignores its body's. With neither, only the body's can end it.
    heeds_condition = condition is not None or trip_count is None
    proceed = condition is None or scalar("the condition", condition)
    number_shape, condition_shape = (1,) * body.input_rank(0), (1,) * body.input_rank(1)
    carried, rows, refusals, first_row = list(initial), _Rows(), 0, 1 + len(initial)
    stop = inf if trip_count is None else scalar("the trip count", trip_count)
    while (number := rows.count) < stop and (proceed or not heeds_condition):
        going, most, ended = xp.full(condition_shape, proceed, dtype=BOOL), min(stop - number, rows.room()), None
        if number and refusals < _MOST_REFUSALS and most >= _LEAST_REPEATED:
            numbers = xp.arange(number, number + int(most), dtype=INT64).reshape(-1, *number_shape)
            handed_on = {1 + at: at for at in range(heeds_condition, first_row)}
            stacked = range(first_row, body.output_count)
            cycle = Cycle(int(most), handed_on, {0: INT64.itemsize}, stacked, 0 if heeds_condition else None)
            ended = body.repeat([numbers[0, ...], going, *carried], cycle)
            refusals += ended is None
        if ended:
            results = ended[1]
            rows.extend(ended[0], results[first_row:])
        else:
            results = list(body(xp.full(number_shape, number, dtype=INT64), going, *carried))
            rows.append(results[first_row:])
        proceed, carried = scalar("the body's condition", results[0].tolist()), results[1:first_row]
    if rows.count:
        return *carried, *rows.stacked(xp)
    shapes = [number_shape, condition_shape, *(getattr(value, "shape", None) for value in initial)]
    return *initial, *_empty(xp, body.expected_outputs(shapes)[1 + len(initial) :], (0,))


@op("Scan", since=9)
def scan(
    xp: ArrayModule,
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> tuple[Array, ...]:
    axes = scan_settings("scan_input_axes", scan_input_axes, num_scan_inputs)
    orders = scan_directions("scan_input_directions", scan_input_directions, num_scan_inputs)
    sequences = [
        _moved(x, axis, 0)[order] for x, axis, order in zip(inputs[-num_scan_inputs:], axes, orders, strict=True)
    ]
    states, scanned = _scanned(xp, body, inputs[:-num_scan_inputs], sequences)
    axes = scan_settings("scan_output_axes", scan_output_axes, len(scanned))
    orders = scan_directions("scan_output_directions", scan_output_directions, len(scanned))
    return *states, *(_moved(y[order], 0, axis) for y, axis, order in zip(scanned, axes, orders, strict=True))


@op("Scan", since=8, host=("sequence_lens",))
def scan_batched(
    xp: ArrayModule,
    sequence_lens: Sequence[int] | None,
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> tuple[Array, ...]:
    """At opset 8 all values have a batch axis first. The outputs of shorter sequences are padded with zeros."""
    initial, sequences = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    orders = scan_directions("directions", directions, num_scan_inputs)
    batch = common_length("the inputs' batch axes", [x.shape[checked_axis(0, x.ndim)] for x in inputs])
    longest = common_length("the scanned axes", [x.shape[checked_axis(1, x.ndim)] for x in sequences])
    rows = _Rows()
    for entry, length in enumerate(scan_lengths(sequence_lens, batch, longest)):
        cut = [x[entry, :length][order] for x, order in zip(sequences, orders, strict=True)]
        states, scanned = _scanned(xp, body, [x[entry, ...] for x in initial], cut)
        rows.append([*states, *(_padded(xp, y, longest) for y in scanned)])
    if rows.count:
        return tuple(rows.stacked(xp))
    expected = body.expected_outputs([*(x.shape[1:] for x in initial), *(x.shape[2:] for x in sequences)])
    return *initial, *_empty(xp, expected[len(initial) :], (0, longest))


@op("SequenceMap", since=17)
def sequence_map(xp: ArrayModule, *inputs: Any, body: Body, output_count: int) -> tuple[list[Array], ...]:
    length = common_length("the sequences", [len(x) for x in inputs if isinstance(x, list)])
    arguments = ([x[index] if isinstance(x, list) else x for x in inputs] for index in range(length))
    rows = [list(map(detached, body(*each))) for each in arguments]
    return tuple([row[position] for row in rows] for position in range(output_count))


def _scanned(
    xp: ArrayModule, body: Body, initial: Sequence[Array], sequences: Sequence[Array]
) -> tuple[Sequence[Array], list[Array]]:
    """Forwards along the first axis. Returns the last states, and the other outputs stacked."""
    states, rows, refusals = initial, _Rows(), 0
    length = common_length("the scanned axes", [len(x) for x in sequences])
    while (index := rows.count) < length:
        inputs, most, ended = [*states, *[x[index, ...] for x in sequences]], min(length - index, rows.room()), None
        if index and refusals < _MOST_REFUSALS and most >= _LEAST_REPEATED and isinstance(sequences[0], np.ndarray):
            strides = {at: x.strides[0] for at, x in enumerate(sequences, len(initial))}
            stacked = range(len(initial), body.output_count)
            ended = body.repeat(inputs, Cycle(most, {at: at for at in range(len(initial))}, strides, stacked))
            refusals += ended is None
        results = ended[1] if ended else body(*inputs)
        states = results[: len(initial)]
        if ended:
            rows.extend(ended[0], results[len(initial) :])
        else:
            rows.append(results[len(initial) :])
    if rows.count:
        return states, rows.stacked(xp)
    expected = body.expected_outputs([*(x.shape for x in initial), *(x.shape[1:] for x in sequences)])
    return initial, _empty(xp, expected[len(initial) :], (0,))


def _empty(xp: ArrayModule, elements: Sequence[tuple[DType | None, Shape]], leading: Shape) -> list[Array]:
    return [xp.empty((*leading, *shape), dtype=dtype) for dtype, shape in elements]


def _padded(xp: ArrayModule, x: Array, length: int) -> Array:
    padding = xp.full((length - len(x), *x.shape[1:]), zero_of(x.dtype), dtype=x.dtype)
    return xp.concatenate([x, padding])


def _moved(x: Array, source: int, destination: int) -> Array:
    order = list(range(x.ndim))
    order.insert(checked_axis(destination, x.ndim), order.pop(checked_axis(source, x.ndim)))
    return x.transpose(order)
