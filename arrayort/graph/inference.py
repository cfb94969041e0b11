"""Checks a node, and infers the types and shapes of its outputs.

A rank or a size that is inferred holds in every run that gets past the node. A dimension's name is only a label:
two dimensions of one name may differ.
"""

from collections.abc import Sequence
from functools import partial

from arrayort import errors
from arrayort.graph.body_rules import BodyInference, infer_with_bodies
from arrayort.graph.custom_types import infer_custom
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.schema_inference import infer_by_schema
from arrayort.graph.types import Container, ValueType, most_known, shapeless, tensor_within, with_shape
from arrayort.ops import registry
from arrayort.ops.registry import Dimension, PartialShape, Type


def infer_node(node: Node, *, may_not_run: bool = False) -> None:
    """Adds to what is known of the node's outputs. May be repeated once more is known of the inputs.

    Shapes that do not fit are no error in a node that `may_not_run`, as a branch is often chosen by its shapes.
    """
    _infer(node, _Bodies(), may_not_run=may_not_run)


def _infer(node: Node, bodies: BodyInference, *, may_not_run: bool) -> None:
    with errors.blaming(node.label):
        if node.bodies:
            _refine(node, infer_with_bodies(node, bodies))
            return
        try:
            _infer_plain(node, with_shapes=True)
        except errors.ERRORS:
            if not may_not_run:
                raise
            _infer_plain(node, with_shapes=False)


def _infer_plain(node: Node, *, with_shapes: bool) -> None:
    inferred = infer_by_schema(node, with_shapes=with_shapes)
    definition = registry.find(node.domain, node.op_type, node.opset)
    if definition is not None and (definition.infer is not None or definition.is_custom):
        _refine(node, list(map(shapeless, inferred)))
        inputs = [None if x is None else Type(x.dtype, x.shape if with_shapes else None) for x in node.inputs]
        rule = None if definition.is_custom else definition.infer
        inferred = list(rule(inputs, node.attributes) if rule else infer_custom(node, inputs))
        if len(node.outputs) > len(inferred):
            raise errors.InvalidGraph(f"it has {len(node.outputs)} outputs, but at most {len(inferred)} exist")
    _refine(node, inferred)


def _refine(node: Node, inferred: Sequence[ValueType]) -> None:
    for value, new in zip(node.outputs, inferred, strict=False):
        if isinstance(new, Container):
            value.container = new
        else:
            value.dtype = value.dtype if new.dtype is None else new.dtype
            value.shape = most_known(value.shape, new.shape)


class _Bodies:
    """A `BodyInference` for one node and all the bodies nested in it."""

    def __init__(self) -> None:
        self.carried: dict[Node, list[ValueType]] = {}

    def __call__(self, owner: Node, body: Graph, inputs: Sequence[ValueType]) -> list[ValueType]:
        """Infers a body from scratch, since a loop tries narrow shapes for its carried values before wider shapes."""
        if len(inputs) != len(body.inputs):
            raise errors.InvalidGraph(f"its body has {len(body.inputs)} inputs, but gets {len(inputs)}")
        given = dict(zip(body.inputs.values(), inputs, strict=True))
        for inner, outer in owner.captured(body).items():
            if outer.constant is None:
                given[inner] = outer.type
            else:
                inner.set_constant(outer.constant)
        # Name the inputs' free sizes, so that a loop with no iterations can work out the shapes of its results.
        local_names: set[Dimension] = set()

        def named(value: Value, shape: PartialShape) -> PartialShape:
            names = {axis: f"{value.name}[{axis}]" for axis, size in enumerate(shape or ()) if size is None}
            local_names.update(names.values())
            return shape and tuple(names.get(axis, size) for axis, size in enumerate(shape))

        def unnamed(shape: PartialShape) -> PartialShape:
            return shape and tuple(None if size in local_names else size for size in shape)

        for value, value_type in given.items():
            value.type = with_shape(value_type, partial(named, value))
        for node in body.nodes:
            for value in node.outputs:
                value.type = shapeless(value.type)
            _infer(node, self, may_not_run=True)
        return [
            shapeless(declared) if tensor_within(value.type).dtype is None else with_shape(value.type, unnamed)
            for value, declared in zip(body.outputs.values(), body.declared_outputs, strict=True)
        ]
