"""ResNet-50 as PyTorch lays it out, with seeded weights that keep the activations in range."""

import numpy as np

from tests.support import build, node


def resnet50(feeds):
    rng, nodes, weights = np.random.default_rng(0), [], {}

    def add(op_type, *inputs, **attributes):
        name = f"{op_type}_{len(nodes)}"
        own = {f"{name}.{at}": x for at, x in enumerate(inputs) if not isinstance(x, str)}
        weights.update(own)
        nodes.append(node(op_type, [*(x for x in inputs if isinstance(x, str)), *own], [name], name, **attributes))
        return name

    def spread(*shape):
        """With a variance of 1 over the fan-in."""
        return (rng.random(shape, np.float32) - 0.5) * float(12 / np.prod(shape[1:])) ** 0.5

    def convolution(x, channels, width, size=1, stride=1):
        x = add("Conv", x, spread(width, channels, size, size), pads=[size // 2] * 4, strides=[stride] * 2)
        scale, bias, mean, variance = rng.random((4, width), np.float32) / 4
        return add("BatchNormalization", x, scale + 1, bias, mean, variance + 1)

    x, channels = add("Relu", convolution(*feeds, 3, 64, 7, 2)), 64
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = add("Relu", convolution(x, channels, width))
            y = convolution(add("Relu", convolution(y, width, width, 3, stride)), width, 4 * width)
            shortcut = convolution(x, channels, 4 * width, 1, stride) if block == 0 else x
            x, channels = add("Relu", add("Add", y, shortcut)), 4 * width
    add("Gemm", add("Flatten", add("GlobalAveragePool", x)), spread(1000, channels), transB=1)
    return build(nodes, feeds, weights)
