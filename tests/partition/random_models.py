"""Seeded models in which every value is [2, 4, 4, 4], so that any node may read any other."""

from itertools import count

import numpy as np
from onnx import TensorProto, helper

from tests.support import build, floats, node

SHAPE = (2, 4, 4, 4)
ORDERS = [(0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2), (0, 3, 2, 1)]


def random_model(rng):
    """Returns it with its feeds."""
    feeds = {"a": floats(*SHAPE, seed=1), "b": floats(*SHAPE, seed=2), "row": floats(4, 1, seed=3)}
    feeds["flag"] = np.array([rng.random() < 0.5])
    writer = _Writer(rng, {}, count(), ["a", "b"], depth=0)
    last = writer.grow(rng.integers(4, 16))
    outputs = list(dict.fromkeys([last, *(writer.pick() for _ in range(2))]))
    model = build(writer.nodes, feeds, writer.weights, outputs=outputs)
    if rng.random() < 0.5:
        for info, feed in zip(model.graph.input, feeds.values(), strict=True):
            for dimension, size in zip(info.type.tensor_type.shape.dim, feed.shape, strict=True):
                dimension.dim_value = size
    return model, feeds


class _Writer:
    def __init__(self, rng, weights, numbers, values, depth):
        self.rng, self.weights, self.numbers, self.values, self.depth = rng, weights, numbers, list(values), depth
        self.nodes = []

    def grow(self, steps):
        plain = [self.convolution, self.convolution, self.sensitive, self.elementwise, self.elementwise, self.moved]
        makers = [*plain, self.transposed, self.measured, *([self.control_flow] if self.depth < 2 else [])]
        for _ in range(steps):
            self.values.append(self.choose(makers)(self.pick()))
        return self.values[-1]

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def pick(self):
        return self.choose(self.values[-2:] if self.rng.random() < 0.6 else self.values)

    def name(self):
        return f"v{next(self.numbers)}"

    def add(self, op_type, *inputs, results=1, **attributes):
        """An input that is no name becomes a weight."""
        names = [x if isinstance(x, str) else self.name() for x in inputs]
        self.weights |= {name: x for name, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        outputs = [self.name() for _ in range(results)]
        self.nodes.append(node(op_type, names, outputs, name=f"{op_type}_{outputs[0]}", **attributes))
        return outputs[0] if results == 1 else outputs

    def weight(self, *shape):
        return floats(*shape, seed=self.rng.integers(100)) / 3

    def convolution(self, x):
        size = self.choose([1, 3])
        weights = self.weight(4, 4, size, size) / size
        return self.add(self.choose(["Conv", "ConvTranspose"]), x, weights, self.weight(4), pads=[size // 2] * 4)

    def sensitive(self, x):
        window, scale = {"kernel_shape": [3, 3], "pads": [1] * 4}, self.weight(4)
        return self.choose(
            [
                lambda: self.add(self.choose(["MaxPool", "AveragePool"]), x, **window),
                lambda: self.add("Sub", x, self.add("GlobalAveragePool", self.pick())),
                lambda: self.add("BatchNormalization", x, scale, scale, scale, abs(scale) + 1),
                lambda: self.add("InstanceNormalization", x, scale, scale, epsilon=0.5),
                lambda: self.add("DepthToSpace", self.add("SpaceToDepth", x, blocksize=2), blocksize=2, mode="CRD"),
                lambda: self.add("LRN", x, size=3),
            ]
        )()

    def elementwise(self, x):
        if self.rng.random() < 0.4:
            return self.add(self.choose(["Relu", "Tanh", "Identity"]), x)
        other = self.choose([self.pick(), self.pick(), "row", self.weight(4, 1, 1), self.weight(4), self.weight()])
        return self.add(self.choose(["Add", "Sub", "Max"]), *self.choose([(x, other), (other, x)]))

    def moved(self, x):
        axis = self.choose([1, 2, 3, -1, -3])
        pads = np.zeros((2, 4), np.int64)
        pads[0, axis] = 1
        return self.choose(
            [
                lambda: self.add("Concat", *self.add("Split", x, results=2, axis=axis, num_outputs=2)[::-1], axis=axis),
                lambda: self.add("Slice", self.add("Pad", x, pads.ravel()), [0], [4], [axis]),
                lambda: self.add("Sub", x, self.add("ReduceMax", x, [axis])),
                lambda: self.add("Softmax", x, axis=axis),
                lambda: self.add("MatMul", x, self.weight(4, 4)),
            ]
        )()

    def transposed(self, x):
        return self.add("Transpose", x, perm=self.choose(ORDERS))

    def measured(self, x):
        sizes = self.add("Shape", self.pick())
        shape = self.add("Concat", self.add("Gather", sizes, [0]), [-1], self.add("Slice", sizes, [2], [4]), axis=0)
        return self.add("Reshape", x, shape)

    def body(self, inputs, leading=()):
        """It may read any value around it, and may return one as it is."""
        tensors = [name for name, element, _ in inputs if element == TensorProto.FLOAT]
        inner = _Writer(self.rng, self.weights, self.numbers, self.values + tensors, self.depth + 1)
        result = inner.add("Identity", inner.grow(self.rng.integers(0, 4)))
        outputs = [*(inner.add("Identity", name) for name in leading), result]
        declared = [helper.make_tensor_value_info(*each) for each in inputs]
        return helper.make_graph(inner.nodes, "body", declared, list(map(helper.make_empty_tensor_value_info, outputs)))

    def control_flow(self, x):
        number, again, carried, item = (self.name() for _ in range(4))
        state = carried, TensorProto.FLOAT, SHAPE
        match self.choose(["If", "Loop", "Scan"]):
            case "If":
                return self.add("If", "flag", then_branch=self.body([]), else_branch=self.body([]))
            case "Loop":
                body = self.body([(number, TensorProto.INT64, ()), (again, TensorProto.BOOL, ()), state], [again])
                return self.add("Loop", self.rng.integers(3), "", x, body=body)
        rows = self.add("Concat", *(self.add("Unsqueeze", self.pick(), [0]) for _ in range(2)), axis=0)
        return self.add("Scan", x, rows, body=self.body([state, (item, TensorProto.FLOAT, SHAPE)]), num_scan_inputs=1)


def all_nodes(graph):
    for each in graph.node:
        yield each
        for attribute in each.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)
