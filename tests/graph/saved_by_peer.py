"""Models as ONNX Runtime saves them, and CNNs with all that it does to blocked tensors."""

from random import Random

import numpy as np

from tests.declared import FLOAT, model, tensor
from tests.support import floats, node, onnxruntime


def saved(proto, path, level="ORT_ENABLE_ALL"):
    """The suffix of `path` chooses the format."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level, options.intra_op_num_threads = str(path), 4, 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return path


class RandomCnn:
    def __init__(self, seed, layers=7):
        self.random, self.nodes, self.weights = Random(seed), [], {}
        self.opset = self.random.choice([11, 13, 17, 20, 22])
        self.last, self.channels = "x", self.random.choice([1, 3, 8, 16, 20, 32])
        shape = [2, self.channels, 6, 6]
        declared = self.random.choice([shape, ["n", self.channels, "h", "w"], ["n", "c", "h", "w"]])
        if self.random.random() < 0.25:
            shape, declared = ([sizes[axis] for axis in (0, 2, 3, 1)] for sizes in (shape, declared))
            self.add("Transpose", perm=[0, 3, 1, 2])
        self.conv()
        kinds = [self.conv, self.depthwise, self.grouped, self.residual, self.activation, self.pool, self.upsample]
        kinds += [self.excitation, self.concat, self.batch_norm, self.scale]
        for layer in self.random.choices(kinds, k=layers):
            layer()
        if self.random.random() < 0.3:
            self.add("Transpose", perm=[0, 2, 3, 1])
        inputs, opsets = [tensor("x", FLOAT, declared)], {"": self.opset}
        self.model = model(self.nodes, inputs, [tensor(self.last, FLOAT, None)], self.weights, opsets=opsets)
        self.feeds = {"x": floats(*shape)}

    def add(self, op_type, *others, **attributes):
        inputs = [self.last, *(x if isinstance(x, str) else self.constant(x) for x in others)]
        self.last = f"v{len(self.nodes)}"
        self.nodes.append(node(op_type, inputs, [self.last], **attributes))

    def constant(self, values):
        self.weights[name := f"w{len(self.weights)}"] = np.asarray(values, np.float32)
        return name

    def draw(self, *shape):
        return floats(*shape, seed=len(self.weights))

    def conv(self, channels=None, group=1):
        channels, size = channels or self.random.choice([5, 16, 24, 32, 48]), self.random.choice([1, 3])
        filters = self.draw(channels, self.channels // group, size, size)
        bias = [self.draw(channels)] * self.random.randint(0, 1)
        self.add("Conv", filters / np.sqrt(filters[0].size), *bias, pads=[size // 2] * 4, group=group)
        self.channels = channels

    def depthwise(self):
        self.conv(self.channels, self.channels)

    def grouped(self):
        self.conv(32)
        self.conv(64, 2)

    def residual(self):
        skipped = self.last
        self.conv(self.channels)
        self.add(self.random.choice(["Add", "Sum", "Mul"]), skipped)
        self.activation()

    def activation(self):
        x, names = self.last, ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Clip", "Swish"]
        name = self.random.choice(names + ["HardSwish"] * (self.opset >= 14) + ["Gelu"] * (self.opset >= 20))
        if name == "Swish":
            self.add("Sigmoid")
            self.add("Mul", x)
        else:
            attributes = {"alpha": 0.3} if name in ("LeakyRelu", "HardSigmoid") else {}
            self.add(name, *[-0.5, 1] * (name == "Clip"), **attributes)

    def pool(self):
        name, options = self.random.choice([("MaxPool", {}), ("AveragePool", {"count_include_pad": 1})])
        options = self.random.choice([options, {"strides": [2, 2]}, {"strides": [2, 2], "ceil_mode": 1}])
        self.add(name, kernel_shape=[3, 3], pads=[1] * 4, **options)

    def upsample(self):
        mode = self.random.choice(["asymmetric", "half_pixel", "align_corners"])
        options = self.random.choice([{"mode": "linear"}, {"nearest_mode": "floor"}][: 1 + (mode == "asymmetric")])
        self.add("Resize", [], [1, 1, 2, self.random.randint(1, 3)], coordinate_transformation_mode=mode, **options)

    def excitation(self):
        x = self.last
        self.add(self.random.choice(["GlobalAveragePool", "GlobalMaxPool"]))
        self.conv(self.channels)
        self.add(self.random.choice(["Mul", "Add"]), x)

    def concat(self):
        x, channels = self.last, self.channels
        self.conv()
        self.add("Concat", x, axis=1)
        self.channels += channels

    def batch_norm(self):
        self.add("BatchNormalization", *[self.draw(self.channels)] * 3, 1 + self.draw(self.channels) ** 2)

    def scale(self):
        self.add("Mul", self.draw(1, self.channels, 1, 1))
