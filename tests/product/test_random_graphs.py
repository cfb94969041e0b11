"""Random small graphs against ONNX Runtime, with and without rewrites and native kernels."""

import random
from itertools import product
from math import prod

import numpy as np
import pytest
from onnx import TensorProto

from tests.optimize.terms import Input, Term, model_of
from tests.support import assert_same, floats, peer, session


class RandomGraph(random.Random):
    """Each step turns a float32 term and its shape into another such pair."""

    def __init__(self, seed):
        super().__init__(seed)
        shape = [self.choice([1, 2, 3, 5, 9]) for _ in range(self.randint(2, 4))]
        self.pool = [(self.input(shape), shape)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.pool) < 9:
            term, shape = self.choice(self.pool[-2:])
            grown = self.choice(steps)(term, list(shape))
            if grown and prod(grown[1]) < 4000:
                self.pool.append(grown)
        self.outputs = dict.fromkeys(term for term, _ in [self.pool[-1], *self.sample(self.pool[1:], 2)])

    def weights(self, *shape):
        return np.asarray(floats(*shape, seed=self.randrange(1000)) / np.float32(2))

    def input(self, shape):
        return Input(self.weights(*shape), free=self.choice([(), (0,), range(len(shape))]))

    def operand(self, shape):
        """An earlier value, a constant or an input, that broadcasts to `shape`."""
        smaller = [self.choice([size, 1]) for size in shape[self.randint(0, len(shape)) :]]
        earlier = [term for term, other in self.pool if other == shape]
        return self.choice([self.weights(*smaller), self.input(smaller), *earlier[-1:]])

    def step_activation(self, x, shape):
        name = self.choice(["Relu", "Tanh", "Sigmoid", "Erf", "Abs", "Neg", "Gelu", "HardSwish", "LeakyRelu", "Elu"])
        return self.choice([Term(name, x), Term(name, x), Term("Clip", x, -0.5, 1), x * Term("Sigmoid", x)]), shape

    def step_arithmetic(self, x, shape):
        operands = self.sample([x, self.operand(shape)], 2)
        return Term(self.choice(["Add", "Sub", "Mul", "Max", "Min", "Mean"]), *operands), shape

    def step_mixed_types(self, x, shape):
        """Only inputs are compared and truncated, since a rounding error there would change the result."""
        other = self.input(shape)
        whole = Term("Cast", other * 4, to=self.choice([TensorProto.INT8, TensorProto.INT32, TensorProto.INT64]))
        wide = Term("Cast", x, to=TensorProto.DOUBLE)
        choices = [
            Term("Where", Term("Less", other, 0), x, self.operand(shape)),
            x + Term("Cast", Term("Abs", whole), to=TensorProto.FLOAT),
            x * Term("CastLike", Term("Greater", other, 0), x),
            Term("Cast", wide + wide, to=TensorProto.FLOAT),
        ]
        return self.choice(choices), shape

    def step_transpose(self, x, shape):
        order = self.sample(range(len(shape)), len(shape))
        return Term("Transpose", x, perm=order), [shape[axis] for axis in order]

    def step_slice(self, x, shape):
        axis, step = self.randrange(len(shape)), self.choice([1, 2, -1, -2])
        start, end = self.randrange(shape[axis]), step * (shape[axis] + 1)
        shape[axis] = len(range(shape[axis])[start:end:step])
        return Term("Slice", x, [start], [end], [axis], [step]), shape

    def step_expand(self, x, shape):
        if len(shape) > 3:
            return None
        axis = self.randint(0, len(shape))
        shape.insert(axis, self.randint(1, 3))
        return Term("Expand", Term("Unsqueeze", x, [axis]), shape), shape

    def step_computed_reshape(self, x, shape):
        kept = self.randrange(len(shape))
        sizes = Term("Concat", Term("Slice", Term("Shape", x), [0], [kept]), [-1], axis=0)
        return Term("Reshape", x, sizes), [*shape[:kept], prod(shape[kept:])]

    def step_divide_by_size(self, x, shape):
        size = Term("Gather", Term("Shape", x), np.int64(self.randrange(len(shape))))
        return x / Term("Sqrt", Term("Cast", size, to=TensorProto.FLOAT)), shape

    def step_concat(self, x, shape):
        axis, other = self.randrange(len(shape)), self.choice([x, self.input(shape), self.weights(*shape)])
        shape[axis] *= 2
        return Term("Concat", other, x, axis=axis), shape

    def step_pad(self, x, shape):
        pads = [self.choice([0, 0, 1]) for _ in 2 * shape]
        padded = Term("Pad", x, pads, self.choice([0, 1.5]), mode=self.choice(["constant", "constant", "edge"]))
        return padded, list(map(sum, zip(shape, pads, pads[len(shape) :], strict=False)))

    def step_gather(self, x, shape):
        axis = self.randrange(len(shape))
        indices, shape[axis] = self.choices(range(-shape[axis], shape[axis]), k=3), 3
        return Term("Gather", x, indices, axis=axis), shape

    def step_product(self, x, shape):
        depth, shape[-1] = shape[-1], self.choice([1, 4, 17])
        b = self.choice([self.weights(depth, shape[-1]), self.input([*shape[:-2], depth, shape[-1]])])
        if len(shape) == 2 and self.randrange(2):
            return Term("Gemm", x, b, self.weights(shape[-1]), alpha=0.5), shape
        return x @ b, shape

    def step_attention(self, x, shape):
        if len(shape) < 2:
            return None
        key_t = Term("Transpose", x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2])
        return Term("Softmax", (x @ key_t) / 8 + self.operand([*shape[:-1], shape[-2]])) @ x, shape

    def windows(self, sizes):
        kernel, strides = ([self.randint(1, min(size, most)) for size in sizes] for most in (3, 2))
        begins, ends = ([self.randrange(size) for size in kernel] for _ in range(2))
        output = (np.add(begins, ends) + sizes - kernel) // strides + 1
        return output.tolist(), {"kernel_shape": kernel, "strides": strides, "pads": begins + ends}

    def step_convolution(self, x, shape):
        if len(shape) < 3:
            return None
        (sizes, attributes), group = self.windows(shape[2:]), self.choice([1, shape[1]])
        filters = group * self.randint(1, 3)
        w = self.weights(filters, shape[1] // group, *attributes["kernel_shape"])
        bias = self.choice([None, self.weights(filters)])
        return Term("Conv", x, w, bias, group=group, **attributes), [shape[0], filters, *sizes]

    def step_pool(self, x, shape):
        if len(shape) < 3:
            return None
        sizes, attributes = self.windows(shape[2:])
        local = Term(self.choice(["MaxPool", "AveragePool"]), x, **attributes), shape[:2] + sizes
        return self.choice([local, local, (Term("GlobalAveragePool", x), shape[:2] + [1] * len(sizes))])

    def step_normalization(self, x, shape):
        axis = self.randrange(len(shape))
        choices = [Term("Softmax", x, axis=axis), Term("LogSoftmax", x, axis=axis)]
        choices += [Term("LayerNormalization", x, self.weights(*shape[axis:]), axis=axis, epsilon=0.1)]
        if len(shape) > 1:
            scale, bias, mean, variance = (self.weights(shape[1]) for _ in range(4))
            choices += [Term("BatchNormalization", x, scale, bias, mean, abs(variance) + 1)] * 2
        return self.choice(choices), shape

    def step_reduction(self, x, shape):
        axis, keep = self.randrange(len(shape)), int(len(shape) == 1 or self.randrange(2))
        shape[axis : axis + 1] = [1] * keep
        return Term(self.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2"]), x, [axis], keepdims=keep), shape


@pytest.mark.parametrize("batch", range(8))
def test_matches_onnx_runtime(batch, seeds):
    for seed in (8 * n + batch for n in seeds):
        model, feeds = model_of(*RandomGraph(seed).outputs, opset=20)
        expected = peer(model).run(None, feeds)
        scale = max(1, *(abs(y).max() for y in expected))
        for native, optimize in product([False, True], repeat=2):
            try:
                actual = session(model, native=native, optimize=optimize).run(None, feeds)
                assert_same(actual, expected, rtol=1e-4, atol=1e-5 * scale)
            except Exception as error:
                error.add_note(f"seed {seed}, {native=}, {optimize=}")
                raise
