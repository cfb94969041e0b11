"""A model's inputs and outputs as its user sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onnx import TensorShapeProto, ValueInfoProto

from arrayort import errors
from arrayort.graph.ir import Value
from arrayort.graph.types import (
    ValueType,
    common_shape,
    conflict,
    content,
    most_known,
    read_dimension,
    read_type,
    tensor_within,
    type_name,
    with_shape,
)
from arrayort.ops.registry import Dimension, PartialShape, Type


@dataclass(frozen=True)
class Port:
    name: str
    type: ValueType

    @property
    def shape(self) -> PartialShape:
        """The shape of a tensor or optional tensor.

        Shapes within sequences and maps are neither reported nor checked.
        """
        present = content(self.type)
        return present.shape if isinstance(present, Type) else None


def fits(shape: tuple[int, ...], declared: PartialShape) -> bool:
    """As in ONNX Runtime, a declared scalar takes any shape, and dimensions of one name may differ."""
    if not declared:
        return True
    if len(shape) != len(declared):
        return False
    for axis, wanted in enumerate(declared):  # noqa: SIM110 A generator would cost every run a microsecond an input.
        if isinstance(wanted, int) and shape[axis] != wanted:
            return False
    return True


@dataclass(frozen=True)
class DimensionOverrides:
    """Sizes that fix free dimensions of the inputs."""

    by_name: dict[str, int] = field(default_factory=dict)
    by_denotation: dict[str, int] = field(default_factory=dict)  # Keys are in lower case.

    def apply(self, dimension: TensorShapeProto.Dimension) -> Dimension:
        declared = read_dimension(dimension)
        given = (declared, self.by_name.get(dimension.dim_param), self.by_denotation.get(dimension.denotation.lower()))
        sizes = {size for size in given if isinstance(size, int)}
        if len(sizes) > 1:
            raise errors.InvalidArgument(
                f"the dimension denoted {dimension.denotation!r} is given sizes {sorted(sizes)}"
            )
        return sizes.pop() if sizes else declared


def input_port(info: ValueInfoProto, overrides: DimensionOverrides) -> Port:
    if info.type.WhichOneof("value") is None:
        raise errors.Fail("it has no type")
    return _typed_port(info.name, read_type(info.type, overrides.apply))


def output_port(info: ValueInfoProto, values: Mapping[str, Value]) -> Port:
    """The declaration, refined by what was inferred."""
    if (value := values.get(info.name)) is None:
        raise errors.Fail("it is not an input, an initializer or a node's output")
    declared = read_type(info.type)
    if conflict(declared, value.type):
        raise errors.Fail(f"it is declared as {type_name(declared)}, but the graph gives {type_name(value.type)}")
    shape = _reconciled(tensor_within(declared).shape, tensor_within(value.type).shape)
    known = value.type if tensor_within(declared).dtype is None else declared
    return _typed_port(info.name, with_shape(known, lambda _: shape))


def _typed_port(name: str, value_type: ValueType) -> Port:
    if tensor_within(value_type).dtype is None:
        raise errors.InvalidArgument("it has no element type")
    return Port(name, value_type)


def _reconciled(declared: PartialShape, inferred: PartialShape) -> PartialShape:
    """Where the declared and the inferred shape disagree, ONNX Runtime reports only what they have in common."""
    if declared is None or inferred is None:
        return most_known(declared, inferred)
    agree = len(declared) == len(inferred) and all(
        a == b for a, b in zip(declared, inferred, strict=True) if isinstance(a, int) and isinstance(b, int)
    )
    return (most_known if agree else common_shape)(declared, inferred)
