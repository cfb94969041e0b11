"""Random nodes for one version of an operator.

A generator returns a `Call`: leading inputs by position, and other arguments by name. The schema says whether a named
argument is an input or an attribute in that version, or does not exist yet, and which dtype each input takes.
"""

import random
import zlib
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, defs, helper

from tests.support import build, node

GENERATORS = {}
SCHEMAS = sorted(
    (schema for schema in defs.get_all_schemas_with_history() if not schema.domain),
    key=lambda schema: (schema.name, schema.since_version),
)
# The versions that a model of opset 7 or later can meet.
VERSIONS = [s for s in SCHEMAS if defs.get_schema(s.name, max(s.since_version, 7)).since_version == s.since_version]


def label(schema):
    return f"{schema.name}-{schema.since_version}"


def generates(op_types):
    def register(generator):
        GENERATORS.update(dict.fromkeys(op_types.split(), generator))
        return generator

    return register


def dtype_of(type_string):
    return helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(type_string[len("tensor(") : -1].upper()))


def tensor_types(schema):
    """The tensor types that each type parameter allows."""
    return {
        constraint.type_param_str: sorted(t for t in constraint.allowed_type_strs if t.startswith("tensor"))
        for constraint in schema.type_constraints
    }


class Call(NamedTuple):
    inputs: list
    named: dict
    outputs: int


def call(*inputs, outputs=1, **named):
    return Call(list(inputs), named, outputs)


class Draw(random.Random):
    def __init__(self, schema, seed):
        super().__init__(zlib.crc32(f"{label(schema)} {seed}".encode()))
        self.schema, self.opset, self.dtypes = schema, max(schema.since_version, 7), {}
        self.numbers = np.random.default_rng(self.getrandbits(32))

    def has(self, name):
        return name in self.schema.attributes or any(name == formal.name for formal in self.schema.inputs)

    def dtype(self, position=0):
        name = self.schema.inputs[min(position, len(self.schema.inputs) - 1)].type_str
        return self.dtypes[name] if name in self.dtypes else dtype_of(name)

    def flag(self):
        return self.randrange(2)

    def one_of(self, words):
        return self.choice(words.split())

    def maybe(self, value):
        return value if self.flag() else None

    def each(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least=0, most=4, empty=True):
        sizes = self.each(self.randint(least, most), 1, 4)
        if sizes and empty and self.random() < 0.15:
            sizes[self.randrange(len(sizes))] = 0
        return sizes

    def stretching_to(self, shape):
        return [self.choice([size, size, 1]) for size in shape[self.randint(0, len(shape)) :]]

    def axis(self, rank):
        return self.signed(self.randrange(rank), rank)

    def axes(self, rank, least=1):
        return [self.signed(axis, rank) for axis in self.sample(range(rank), self.randint(min(least, rank), rank))]

    def signed(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.flag() else axis

    def values(self, *shape, low=-4, high=4):
        """Multiples of a quarter, which float16 and bfloat16 hold exactly. They truncate for integer inputs."""
        return self.numbers.integers(4 * low, 4 * high, shape, endpoint=True) / 4

    def tensor(self, least=0, most=4, empty=True, **bounds):
        return self.values(*self.shape(least, most, empty), **bounds)

    def indices(self, size, *shape):
        return self.numbers.integers(-size if self.opset >= 11 else 0, size, shape)

    def model(self, generated, constants):
        """The model and its feeds. With `constants`, the first input has fixed sizes and the rest are initializers."""
        formals = [formal.name for formal in self.schema.inputs]
        given = dict(enumerate(generated.inputs))
        given |= {formals.index(name): value for name, value in generated.named.items() if name in formals}
        arrays = {f"x{at}": as_dtype(value, self.dtype(at)) for at, value in given.items() if value is not None}
        names = [f"x{at}" if f"x{at}" in arrays else "" for at in range(max(given, default=-1) + 1)]
        while len(names) > self.schema.min_input and not names[-1]:
            names.pop()
        attributes = {name: value for name, value in generated.named.items() if name in self.schema.attributes}
        outputs = [f"y{at}" for at in range(min(generated.outputs, self.schema.max_output))]
        nodes = [node(self.schema.name, names, outputs, **{k: v for k, v in attributes.items() if v != []})]
        weights = {name: x for name, x in arrays.items() if constants and name != "x0"}
        feeds = {name: x for name, x in arrays.items() if name not in weights}
        model = build(nodes, feeds, weights, opset=self.opset)
        for info in model.graph.input:
            # onnx's inference can take a vector of unknown length for an empty one.
            if (shape := feeds[info.name].shape) and (constants or len(shape) == 1):
                info.type.CopyFrom(helper.make_tensor_type_proto(info.type.tensor_type.elem_type, shape))
        return model, feeds


def as_dtype(values, dtype):
    values = np.asarray(values)
    if dtype.hasobject:
        return np.array([f"{value:g}" if value else "" for value in values.flat], object).reshape(values.shape)
    if dtype == np.bool_ and values.dtype.kind == "f":
        return np.asarray(values > 0)
    if "int" in dtype.name:
        values = values.astype(np.int64)  # So that it wraps in a narrow type.
    return np.asarray(abs(values) if dtype.name.startswith(("uint", "float8_e8")) else values).astype(dtype)
