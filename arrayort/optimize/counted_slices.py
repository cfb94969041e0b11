"""A Loop that slices by its counter gathers instead, which compiles: a Slice needs its bounds in Python.

A Slice clamps its bounds where a Gather would fail. So the Loop becomes an If, which runs the gathering copy when all
the slices lie within their tensors, and else the original.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.graph.emitting import Emit, emitted_nodes, int64s, standard
from arrayort.graph.ir import Graph, Node, Value
from arrayort.optimize.editor import Editor
from arrayort.optimize.facts import integers

COUNTED_SLICES = "CountedSlices"
_MOST_NODES = 256  # The body is planned twice.
_LONGEST_SLICE = 4096
_LARGEST_TERM = 2**31
_RESHAPING = ("Identity", "Reshape", "Squeeze", "Unsqueeze")


class _Linear(NamedTuple):
    """`slope * counter + offset`."""

    slope: int
    offset: int


class _CountedSlice(NamedTuple):
    axis: int
    start: _Linear
    length: int


def gather_counted_slices(editor: Editor, loop: Node) -> None:
    """The body must be sorted."""
    if (loop.domain, loop.op_type) != ("", "Loop") or (count := loop.operands[0]) is None:
        return
    body = loop.bodies["body"]
    if len(body.nodes) > _MOST_NODES or any(node.bodies for node in body.nodes):
        return
    linear, outer = _linear_values(body), loop.captured(body)
    found = {node: counted for node in body.nodes if (counted := _counted(node, linear, body))}
    if not found:
        return
    tests = []
    for node, (axis, start, length) in found.items():
        x = node.present_inputs[0]
        size = (
            standard("Shape", outer[x], start=axis, end=axis + 1)
            if x.constant is None
            else int64s(x.constant.shape[axis])
        )
        room = standard("Add", size, int64s(start.slope - start.offset - length))
        tests.append(standard("LessOrEqual", count, standard("Div", room, int64s(start.slope))))
    all_fit: Emit = reduce(lambda a, b: standard("And", a, b), tests)
    for node in emitted_nodes({all_fit: (fits := Value(f"{loop.name}/fits"))}, f"{loop.name}/fits", loop.origins):
        editor.add(node)
    editor.graph.remove(loop)
    (quick, read), (exact, also_read) = _branch(loop, _gathering_copy(body, found)), _branch(loop, body)
    branches = {"then_branch": quick, "else_branch": exact}
    choice = Node(loop.name, "If", [fits, *read, *also_read], loop.outputs, {}, loop.opset, "", loop.origins, branches)
    editor.graph.add(choice)
    editor.graph.sort()


def _linear_values(body: Graph) -> dict[Value, _Linear]:
    """The single int64 numbers that follow linearly from the counter."""
    known = {body.parameters[0]: _Linear(1, 0)}
    for node in body.nodes:
        for x in node.present_inputs:
            if x.constant is not None and x.constant.size == 1 and x.dtype == INT64:
                known[x] = _Linear(0, x.constant.item())
        match node.op_type if node.domain == "" else None, [known.get(x) for x in node.present_inputs]:
            case name, [_Linear() as result, *_] if name in _RESHAPING:
                pass
            case "Add", [_Linear() as a, _Linear() as b]:
                result = _Linear(a.slope + b.slope, a.offset + b.offset)
            case "Mul", [_Linear() as a, _Linear() as b] if not (a.slope and b.slope):
                result = _Linear(a.slope * b.offset + b.slope * a.offset, a.offset * b.offset)
            case _:
                continue
        if 0 <= min(result) <= max(result) < _LARGEST_TERM:
            known[node.outputs[0]] = result
    return known


def _counted(node: Node, linear: dict[Value, _Linear], body: Graph) -> _CountedSlice | None:
    """For a Slice of one axis of a tensor that all iterations share, whose length is always the same."""
    if (node.domain, node.op_type) != ("", "Slice") or len(node.present_inputs) < 3:
        return None
    x, starts, ends = node.present_inputs[:3]
    axes, steps = integers(node, "axes", 3, [0]), integers(node, "steps", 4, [1])
    if not (x.constant is not None or x in body.captures) or not x.rank or not starts.shape == ends.shape == (1,):
        return None
    if steps != [1] or axes is None or len(axes) != 1 or not -x.rank <= axes[0] < x.rank:
        return None
    start, end = linear.get(starts), linear.get(ends)
    if start is None or end is None or not 0 < start.slope == end.slope:
        return None
    length = end.offset - start.offset
    return _CountedSlice(axes[0] % x.rank, start, length) if 0 < length <= _LONGEST_SLICE else None


def _gathering_copy(body: Graph, found: dict[Node, _CountedSlice]) -> Graph:
    copies: dict[Value, Value] = {}

    def own(value: Value) -> Value:
        return copies.setdefault(value, replace(value, producer=None, users={}))

    copy = Graph({name: own(x) for name, x in body.inputs.items()}, captures=list(map(own, body.captures)))
    copy.declared_outputs, copy.declared_output_names = body.declared_outputs, body.declared_output_names
    copy.set_outputs({name: own(y) for name, y in body.outputs.items()})
    for node in body.nodes:
        inputs, outputs = [x and own(x) for x in node.inputs], list(map(own, node.outputs))
        if node not in found:
            copy.add(replace(node, inputs=inputs, outputs=outputs, bodies={}))
            continue
        positions = standard("Add", inputs[1], np.arange(found[node].length, dtype=INT64))
        gather = standard("Gather", inputs[0], positions, axis=found[node].axis)
        for added in emitted_nodes({gather: outputs[0]}, node.name, node.origins):
            Editor(copy).add(added)
    Editor(copy).prune(copy.nodes, COUNTED_SLICES)
    return copy


def _branch(loop: Node, body: Graph) -> tuple[Graph, list[Value]]:
    """A graph that only runs the Loop with this body, and the values that the graph captures."""
    results, branch = [replace(y, producer=None, users={}) for y in loop.outputs], Graph()
    branch.add(replace(loop, inputs=list(loop.inputs), outputs=results, bodies={"body": body}))
    branch.set_outputs({str(at): y for at, y in enumerate(results)})
    branch.declared_outputs, branch.declared_output_names = [y.type for y in results], [y.name for y in results]
    read = branch.close()
    for inner, outer in zip(branch.captures, read, strict=True):
        inner.type = outer.type
    return branch, read
