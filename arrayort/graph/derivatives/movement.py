"""Derivatives of operators that move elements."""

from functools import reduce

from arrayort.graph.derivatives.quantities import Quantity
from arrayort.graph.derivatives.rules import Step, rule
from arrayort.graph.emitting import standard

# From this opset, Pad takes integers.
_PAD_INPUTS_SINCE = 11


def _added_at(places: Quantity, gradient: Quantity, size: Quantity) -> Quantity:
    zeros = gradient.like(0).apply("Expand", size.reshape([1]))
    return zeros.apply("ScatterElements", places.reshape([-1]), gradient.reshape([-1]), reduction="add")


def _traced(step: Step, inputs: list[Quantity | None]) -> Quantity:
    """Runs the operator on the numbers 1, 2, ... in place of x, which shows where each result came from.

    Each result's gradient is then added at that place. The number 0 marks padding.
    """
    end = step.x.apply("Size") + 1
    inputs[step.position] = end.like(1).apply("Range", end, 1).reshape(step.x.shape)
    return _added_at(step.again(inputs), step.gradient, end).apply("Slice", [1], end.reshape([1])).reshape(step.x.shape)


@rule("Compress", "DepthToSpace", "Gather", "GatherElements", "GatherND", "Slice", "SpaceToDepth", "Tile", "Trilu")
def _selection(step: Step) -> Quantity:
    return _traced(step, list(step.inputs))


@rule("Pad")
def _pad(step: Step) -> Quantity:
    if step.position or step.node.opset < _PAD_INPUTS_SINCE:
        raise step.declined(f"by the padding value, or before opset {_PAD_INPUTS_SINCE}")
    return _traced(step, [None if position == 2 else quantity for position, quantity in enumerate(step.inputs)])


@rule("MaxPool")
def _max_pool(step: Step) -> Quantity:
    attributes = {**step.node.attributes, "storage_order": 0}
    _, places = step.x.writer.add(standard("MaxPool", step.x.value, **attributes), outputs=2)
    return _added_at(places, step.gradient, step.x.apply("Size")).reshape(step.x.shape)


@rule("ScatterElements")
def _scatter(step: Step) -> Quantity:
    if step.attribute("reduction") != "add":
        raise step.declined("unless its reduction is 'add'")
    if step.position == 0:
        return step.gradient
    return step.gradient.apply("GatherElements", step[1], axis=step.attribute("axis", 0))


@rule("Flatten", "Reshape", "Squeeze", "Unsqueeze")
def _reshape(step: Step) -> Quantity:
    return step.gradient.reshape(step.x.shape)


@rule("Transpose")
def _transpose(step: Step) -> Quantity:
    if not (order := step.attribute("perm")):
        return step.gradient.apply("Transpose")
    return step.gradient.apply("Transpose", perm=tuple(sorted(range(len(order)), key=order.__getitem__)))


@rule("Concat")
def _concat(step: Step) -> Quantity:
    axis = [step.attribute("axis")]
    lengths = [step[position].shape.apply("Gather", axis) for position in range(step.position + 1)]
    end = reduce(Quantity.__add__, lengths)
    return step.gradient.apply("Slice", end - lengths[-1], end, axis)


@rule("Split")
def _split(step: Step) -> Quantity:
    first, *others = (gradient or y.filled(0) for y, gradient in zip(step.outputs, step.incoming, strict=True))
    return first.apply("Concat", *others, axis=step.attribute("axis", 0))
