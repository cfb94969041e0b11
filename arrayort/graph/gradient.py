"""The Gradient operator, expanded at load into ordinary nodes by reverse-mode differentiation."""

from collections.abc import Callable, Sequence

from arrayort import errors
from arrayort.array.dtypes import FLOAT_TYPES
from arrayort.errors import blaming
from arrayort.graph.derivatives import Step, pull_back
from arrayort.graph.derivatives.quantities import Quantity, Writer
from arrayort.graph.emitting import Emit, standard
from arrayort.graph.ir import Graph, Node, Value, topological
from arrayort.graph.provenance import Fate, Rewrite, note
from arrayort.ops.training import TRAINING_DOMAIN


def is_gradient(node: Node) -> bool:
    return (node.domain, node.op_type) == (TRAINING_DOMAIN, "Gradient")


def link_gradient(node: Node, look_up: Callable[[str], Value | None]) -> None:
    """Appends the tensors that the node's attributes name to its inputs, so that sorting puts the node after them."""
    if not {"xs", "y"} <= node.attributes.keys() <= {"xs", "y", "zs"}:
        raise errors.InvalidGraph(f"it takes the attributes xs, y and optionally zs, not {sorted(node.attributes)}")
    xs, zs = node.attributes["xs"], node.attributes.get("zs", ())
    if not (isinstance(xs, tuple) and isinstance(zs, tuple) and isinstance(node.attributes["y"], str)):
        raise errors.InvalidGraph("xs and zs must be lists of names, and y a name")
    if len(node.inputs) != len(xs) + len(zs) or len(node.outputs) > len(xs):
        raise errors.InvalidGraph(
            f"xs {list(xs)} and zs {list(zs)} do not fit its {len(node.inputs)} inputs and {len(node.outputs)} outputs"
        )
    node.inputs += [look_up(name) for name in (*xs, *zs, node.attributes["y"])]
    if None in node.inputs:
        raise errors.InvalidGraph("none of its inputs, and no name in xs, zs or y, may be empty")


def expand_gradient(graph: Graph, node: Node) -> None:
    """Replaces a Gradient node, after `link_gradient` and type inference. The graph then needs sorting."""
    *values, y = node.present_inputs
    points, variables = values[: len(values) // 2], values[len(values) // 2 :]
    wanted = {x: output for x, output in zip(variables, node.outputs, strict=False) if output.name}
    graph.remove(node)
    note(node.origins, Rewrite(Fate.REWRITTEN, "Differentiation"))
    with blaming(node.label):
        _check_types(points, variables, [*wanted, y])
        function = _Function(Writer(graph, node), dict(zip(variables, points, strict=True)), y)
        gradients = function.gradients(set(wanted))
        for x, output in wanted.items():
            gradient = gradients.get(x) or function.at(x).filled(0)
            gradient.writer.add(standard("Identity", gradient.value), into=output)


def _check_types(points: Sequence[Value], variables: Sequence[Value], differentiated: Sequence[Value]) -> None:
    if len(set(variables)) < len(variables):
        raise errors.InvalidGraph(f"xs and zs name a tensor twice: {[x.name for x in variables]}")
    for point, x in zip(points, variables, strict=True):
        if point.dtype != x.dtype:
            raise errors.InvalidGraph(f"'{x.name}' is {x.dtype}, but its value '{point.name}' is {point.dtype}")
    for value in differentiated:
        if value.dtype not in FLOAT_TYPES:
            raise errors.InvalidGraph(f"'{value.name}' is {value.dtype}, which has no derivatives")


class _Function:
    """`y` as a function of independent variables, evaluated where each has the value that `points` gives it."""

    def __init__(self, writer: Writer, points: dict[Value, Value], y: Value) -> None:
        def producers(values: Sequence[Value]) -> list[Node]:
            return [value.producer for value in values if value.producer and value not in points]

        self._writer, self._y, self._variables = writer, y, set(points)
        self._nodes = list(topological(producers([y]), lambda node: producers(node.present_inputs)))
        # Only nodes that depend on a variable with a new value are copied; the model's own nodes serve for the rest.
        self._moved = {x: point for x, point in points.items() if point is not x}
        for node in self._nodes:
            if not self._moved.keys().isdisjoint(node.present_inputs):
                if node.bodies:
                    raise errors.NotImplemented(f"{node.label} cannot be evaluated at other values than the model's")
                inputs = [value and self.at(value).value for value in node.inputs]
                copies = writer.add(Emit.like(node, *inputs), outputs=len(node.outputs))
                self._moved |= {y: copy.value for y, copy in zip(node.outputs, copies, strict=True) if y not in points}

    def at(self, value: Value) -> Quantity:
        return Quantity(self._writer, self._moved.get(value, value))

    def gradients(self, xs: set[Value]) -> dict[Value, Quantity]:
        """The gradients of the sum of y's elements. Leaves out any of `xs` on which y does not depend."""
        varying = set(xs)
        for node in self._nodes:
            if not varying.isdisjoint(node.present_inputs):
                # Integers and booleans, such as shapes and masks, are constant almost everywhere.
                real = {y for y in node.outputs if y.dtype is None or y.dtype in FLOAT_TYPES}
                varying |= real - self._variables
        gradients = {self._y: self.at(self._y).filled(1)}
        for node in reversed(self._nodes):
            incoming = [None if y in self._variables else gradients.get(y) for y in node.outputs]
            inputs = [self.at(value) if value else None for value in node.inputs]
            for position, value in enumerate(node.inputs):
                if value in varying and any(incoming):
                    share = pull_back(Step(node, inputs, list(map(self.at, node.outputs)), incoming, position))
                    gradients[value] = gradients[value] + share if value in gradients else share
        return gradients
