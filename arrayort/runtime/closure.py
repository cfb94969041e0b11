"""A body as its operator's definition gets it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arrayort.array.protocol import DType
from arrayort.graph.ir import Graph
from arrayort.graph.types import tensor_within
from arrayort.ops.checks import Shape
from arrayort.ops.control_flow import Cycle
from arrayort.ops.registry import Type

if TYPE_CHECKING:
    from arrayort.runtime.plan import Plan


class Signature:
    """What is known of a body at load."""

    def __init__(self, body: Graph) -> None:
        self.parameter_shapes = [value.shape or () for value in body.parameters]
        self.inputs = [tensor_within(value.type) for value in body.inputs.values()]
        self.inferred = [tensor_within(value.type) for value in body.outputs.values()]
        self.declared = list(map(tensor_within, body.declared_outputs))


@dataclass(frozen=True)
class Closure:
    """A `Body` with the values that it captures in one run."""

    plan: "Plan"
    signature: Signature
    captured: Sequence[Any]

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        return self.plan.call(*inputs, *self.captured)

    def repeat(self, inputs: Sequence[Any], cycle: Cycle) -> tuple[int, list[Any]] | None:
        return self.plan.repeat([*inputs, *self.captured], cycle)

    @property
    def input_types(self) -> Sequence[Type]:
        return self.signature.inputs

    @property
    def output_count(self) -> int:
        return len(self.signature.inferred)

    def input_rank(self, position: int) -> int:
        return len(self.signature.parameter_shapes[position])

    def expected_outputs(self, shapes: Sequence[Shape | None]) -> list[tuple[DType | None, Shape]]:
        actual = [*shapes, *(getattr(value, "shape", None) for value in self.captured)]
        named = {
            name: size
            for names, shape in zip(self.signature.parameter_shapes, actual, strict=True)
            for name, size in zip(names, shape or (), strict=False)
            if isinstance(name, str)
        }

        def size(*candidates: Any) -> int:
            sizes = (named.get(candidate, candidate) for candidate in candidates)
            return next((size for size in sizes if isinstance(size, int)), 0)

        expected = []
        for inferred, declared in zip(self.signature.inferred, self.signature.declared, strict=True):
            known = [shape for shape in (inferred.shape, declared.shape) if shape is not None] or [()]
            shape = tuple(map(size, *(shape for shape in known if len(shape) == len(known[0]))))
            expected.append((declared.dtype if inferred.dtype is None else inferred.dtype, shape))
        return expected
