"""Operators that run other graphs. They get each as a callable, which already holds the values that it captures."""

from collections.abc import Sequence
from itertools import count
from typing import Any, Protocol

from arrayort.array.dtypes import BOOL, INT64, zero_of
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.limits import OBJECT_BYTES, check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.control_flow import common_length, scan_directions, scan_lengths, scan_settings
from arrayort.ops.registry import Type, op
from arrayort.ops.sequences import detached, stack


class Body(Protocol):
    def __call__(self, *inputs: Any) -> Sequence[Any]:
        """Runs the graph once."""

    @property
    def input_types(self) -> Sequence[Type]:
        """What is known at load of each input, or of the tensors within it."""

    def input_rank(self, position: int) -> int:
        """For an input whose rank is known at load."""

    def expected_outputs(self, shapes: Sequence[Shape | None]) -> list[tuple[DType | None, Shape]]:
        """What inputs of these shapes (None for non-tensors) would give. A size that only a run could tell is 0."""


class _Rows:
    """The scan outputs of each iteration. An endless loop must not fill the memory with them."""

    def __init__(self) -> None:
        self.count = 0
        self._rows: list[Sequence[Array]] = []

    def append(self, row: Sequence[Array]) -> None:
        self.count += 1
        for element in row:
            check_size((self.count, *element.shape), element.dtype.itemsize)
        if row:
            check_size((self.count,), OBJECT_BYTES)
            self._rows.append(list(map(detached, row)))

    def stacked(self, xp: ArrayModule) -> list[Array]:
        return [stack(xp, column) for column in zip(*self._rows, strict=True)]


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
    carried, rows = list(initial), _Rows()
    for number in count() if trip_count is None else range(scalar("the trip count", trip_count)):
        if heeds_condition and not proceed:
            break
        leading = xp.full(number_shape, number, dtype=INT64), xp.full(condition_shape, proceed, dtype=BOOL)
        again, *results = body(*leading, *carried)
        proceed = scalar("the body's condition", again.tolist())
        carried = results[: len(initial)]
        rows.append(results[len(initial) :])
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
    states, rows = initial, _Rows()
    for index in range(common_length("the scanned axes", [len(x) for x in sequences])):
        results = body(*states, *[x[index, ...] for x in sequences])
        states = results[: len(initial)]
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
