"""Every kernel on random sizes, with each of its buffers against a guard page on one side and then on the other."""

import ast
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import arrayort
from arrayort.eps import cpu as native
from arrayort.eps.cpu.recorder import CpuRecorder as Recorder
from tests.eps.cpu.guards import guarded_buffers
from tests.eps.cpu.harness import VARIANTS, model_of
from tests.eps.cpu.test_decoding import grouped_query, packed_product, step, tables
from tests.eps.cpu.test_detection import scattered_regions
from tests.eps.cpu.test_quantized_rows import quantized_rows, row_constants
from tests.eps.cpu.test_trees import by_ids
from tests.support import assert_same, floats, node, session

ROUNDS = 4


def size(rng, most=70):
    """Small sizes, where the edges are, come often."""
    return int(most ** rng.random() + 0.5)


def product(rng):
    rows, depth, columns = size(rng), size(rng, 200), size(rng, 150)
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["q"]), node("MatMul", ["q", "z"], ["y"])]
    feeds = {"x": floats(size(rng, 3), rows, depth), "z": floats(columns, size(rng))}
    return nodes, feeds, {"w": floats(depth, columns) / depth, "b": floats(columns)}


def integer_product(rng):
    depth, most = size(rng), rng.choice([60, 127])
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        node("MatMulInteger", ["q", "w", "zero"], ["y"]),
    ]
    return nodes, {"x": floats(size(rng), depth)}, {"w": rng.integers(-most, most, (depth, size(rng)), np.int8)}


def rows_as_bytes(rng):
    width = size(rng, 150)
    return quantized_rows(), {"x": floats(size(rng), width)}, row_constants(width)


def four_bit_product(rng):
    depth = size(rng, 150)
    product, weights = packed_product(depth, size(rng, 150), zero_points=bool(rng.integers(2)))
    return [product], {"x": floats(size(rng, 20), depth)}, weights


def image(rng, channels):
    return {"x": floats(size(rng, 2), channels, 3 + size(rng, 20), 3 + size(rng, 20))}


def window(rng):
    return {"pads": rng.integers(0, 2, 4).tolist(), "strides": rng.integers(1, 3, 2).tolist()}


def convolution(rng):
    channels, filters = size(rng, 20), size(rng)
    nodes = [node("Conv", ["x", "w"], ["c"], **window(rng)), node("ConvTranspose", ["c", "t"], ["y"], strides=[2, 1])]
    weights = {"w": floats(filters, channels, 3, 2) / 9, "t": floats(filters, size(rng, 9), 2, 3) / 9}
    return nodes, image(rng, channels), weights


def integer_convolution(rng):
    channels = 1 + size(rng, 20)
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        node("ConvInteger", ["q", "w", "zero"], ["y"], **window(rng)),
        node("ConvInteger", ["q", "d", "zero"], ["spread"], group=channels, **window(rng)),
    ]
    shapes = {"w": (size(rng), channels, 3, 2), "d": (channels, 1, 3, 3)}
    return nodes, image(rng, channels), {name: rng.integers(-128, 128, x, np.int8) for name, x in shapes.items()}


def static_quantisation(rng):
    channels, kind = 1 + size(rng), [np.uint8, np.int8][rng.integers(2)]
    steps, weight_steps = ["scale", "zero"], ["small", "none"]
    nodes = [
        node("QuantizeLinear", ["x", *steps], ["q"]),
        node("QLinearConv", ["q", *steps, "w", *weight_steps, *steps], ["y"], **window(rng)),
        node("QLinearConv", ["q", *steps, "d", *weight_steps, *steps], ["spread"], group=channels, **window(rng)),
        node("MaxPool", ["q"], ["most"], kernel_shape=[3, 3], **window(rng)),
        node("DequantizeLinear", ["q", *steps], ["back"]),
    ]
    shapes = {"w": (size(rng), channels, 3, 2), "d": (channels, 1, 3, 3)}
    weights = {name: rng.integers(-128, 128, x, np.int8) for name, x in shapes.items()}
    weights |= {"scale": np.float32(0.03), "zero": kind(100), "small": np.float32(0.001), "none": np.int8(0)}
    return nodes, image(rng, channels), weights


def winograd(rng):
    channels, filters = [(32, 48), (48, 32), (80, 32), (192, 208)][rng.integers(4)]
    nodes = [node("Conv", ["x", "w"], ["y"], pads=window(rng)["pads"])]
    return nodes, image(rng, channels), {"w": floats(filters, channels, 3, 3) / channels}


def per_channel(rng):
    channels = 1 + size(rng)
    nodes = [
        node("Conv", ["x", "w"], ["spread"], group=channels, **window(rng)),
        node("MaxPool", ["x"], ["most"], kernel_shape=[3, 3], **window(rng)),
        node("AveragePool", ["x"], ["mean"], kernel_shape=[2, 3], **window(rng)),
        node("GlobalMaxPool", ["x"], ["peak"]),
        node("Conv", ["x", "fed"], ["blurred"], group=channels, **window(rng)),  # Its window is not compiled in.
    ]
    return nodes, image(rng, channels) | {"fed": floats(channels, 1, 2, 3)}, {"w": floats(channels, 1, 3, 3)}


def attention(rng):
    heads, keys, depth = size(rng, 3), size(rng, 800), size(rng)
    nodes = [
        node("MatMul", ["q", "k"], ["s"]),
        node("Add", ["s", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["p"]),
        node("MatMul", ["p", "v"], ["y"]),
    ]
    feeds = {"q": floats(heads, size(rng, 120), depth) / depth, "k": floats(heads, depth, keys), "mask": floats(keys)}
    return nodes, feeds | {"v": floats(heads, keys, size(rng))}, {}


def decoding(rng):
    past = size(rng, 40)
    feeds, lengths = step(1, past, [past + 1])
    return [grouped_query(["cos", "sin"], do_rotary=1)], feeds, lengths | tables(6, past + 1)


def rows(rng):
    width = 1 + size(rng, 150)
    nodes = [
        node("Softmax", ["x"], ["p"]),
        node("LogSoftmax", ["x"], ["log_p"]),
        node("LayerNormalization", ["x", "scale"], ["normal"]),
        node("ReduceMean", ["x", "axes"], ["mean"]),
    ]
    return nodes, {"x": floats(size(rng), width)}, {"scale": floats(width), "axes": np.int64([-1])}


def movement(rng):
    x = floats(size(rng, 5), size(rng, 20), size(rng, 40))
    nodes = [
        node("Transpose", ["x"], ["turned"], perm=rng.permutation(3).tolist()),
        node("Tanh", ["turned"], ["bent"]),
        node("Pad", ["x", "pads"], ["padded"]),
        node("Gather", ["x", "indices"], ["chosen"], axis=(axis := int(rng.integers(3)))),
        node("Resize", ["x", "", "factors"], ["resized"], mode=str(rng.choice(["nearest", "linear"]))),
    ]
    feeds = {"x": x, "indices": rng.integers(-x.shape[axis], x.shape[axis], size(rng))}
    return nodes, feeds, {"pads": rng.integers(0, 3, 6), "factors": np.float32([1, 2, 1.5])}


def recurrent(rng):
    (kind, gates), width, hidden = [("LSTM", 4), ("GRU", 3), ("RNN", 1)][rng.integers(3)], size(rng), size(rng)
    weights = {"w": floats(2, gates * hidden, width) / width, "r": floats(2, gates * hidden, hidden) / hidden}
    nodes = [node(kind, ["x", "w", "r"], ["y", "h"], hidden_size=hidden, direction="bidirectional")]
    return nodes, {"x": floats(size(rng, 6), size(rng, 14), width)}, weights


def trees(rng):
    nodes = [node("TreeEnsembleClassifier", ["x"], ["label", "p"], classlabels_int64s=[0, 1], **by_ids("class", 2, 2))]
    return nodes, {"x": floats(size(rng, 400), 8 + size(rng, 9))}, {}


def regions(rng):
    count, bins = size(rng, 9), {"output_height": size(rng, 4), "output_width": size(rng, 4)}
    nodes = [
        node("RoiAlign", ["x", "corners", "images"], ["aligned"], **bins),
        node("MaxRoiPool", ["x", "rois"], ["most"], pooled_shape=list(bins.values())),
    ]
    corners, images = scattered_regions(rng, count, 20), np.zeros(count, np.int64)
    rois = np.hstack([images[:, None], corners], dtype=np.float32)
    return nodes, image(rng, size(rng, 150)) | {"corners": corners, "images": images, "rois": rois}, {}


def linear_attention(rng):
    length, heads, readers, keys, values = 1 + size(rng, 80), size(rng, 3), size(rng, 2), size(rng), size(rng, 150)
    widths = {"q": readers * keys, "k": keys, "v": values, "decay": rng.choice([1, keys]), "beta": 1}
    feeds = {name: floats(2, length, heads * width) / 8 for name, width in widths.items()}
    feeds["decay"] = -abs(feeds["decay"])
    counts = {"q_num_heads": heads * readers, "kv_num_heads": heads}
    inputs = ["q", "k", "v", "", "decay", "beta"]
    return [node("LinearAttention", inputs, ["y", "state"], domain="com.microsoft", **counts)], feeds, {}


FAMILIES = [
    *(product, integer_product, four_bit_product, convolution, winograd, per_channel),
    *(attention, decoding, rows, movement, recurrent, trees, integer_convolution, static_quantisation, rows_as_bytes),
    regions,
    linear_attention,
]


def model_and_feeds(family, rng):
    nodes, feeds, weights = family(rng)
    read = {name for each in nodes for name in each.input}
    outputs = [name for each in nodes for name in each.output if name not in read and name != "scale"]
    return model_of(nodes, feeds, weights, outputs=outputs), feeds


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.quick
def test_no_byte_out_of_bounds(family):
    for number in range(ROUNDS):
        rng = np.random.default_rng([number, FAMILIES.index(family)])
        model, feeds = model_and_feeds(family, rng)
        feeds = {name: VARIANTS[number](x) for name, x in feeds.items()}
        expected = session(model, native=False, optimize=False).run(None, feeds)
        for at_end in (True, False):
            with guarded_buffers(at_end):
                assert_same(session(model).run(None, feeds), expected, 1e-3, 1e-3)


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize("family", [product, convolution])
def test_nor_with_bfloat16_weights(family):
    for number in range(ROUNDS):
        model, feeds = model_and_feeds(family, np.random.default_rng(number))
        providers = [("CPUExecutionProvider", {"precision": "bfloat16"})]
        expected = arrayort.InferenceSession(model, providers=providers).run(None, feeds)
        for at_end in (True, False):
            with guarded_buffers(at_end):
                assert_same(arrayort.InferenceSession(model, providers=providers).run(None, feeds), expected)


def test_the_families_launch_every_kernel():
    """A kernel is a function that takes a TaskBuilder and that no other calls."""
    trees = [ast.parse(path.read_text()) for path in Path(native.__file__).parent.glob("kernels/*.py")]
    parts = [part for tree in trees for part in ast.walk(tree)]
    called = {part.func.id for part in parts if isinstance(part, ast.Call) and isinstance(part.func, ast.Name)}
    functions = [part for part in parts if isinstance(part, ast.FunctionDef)]
    kernels = {f.name for f in functions if ast.unparse(f.args).startswith("k: TaskBuilder")} - called
    kernels.discard("_unpack")  # The product's kernel calls this function through a table.
    with patch.object(Recorder, "launch", autospec=True, side_effect=Recorder.launch) as launch:
        for index, family in enumerate(FAMILIES):
            for number in range(ROUNDS):
                model, feeds = model_and_feeds(family, np.random.default_rng([number, index]))
                session(model).run(None, feeds)
    assert len(kernels) > 10
    assert kernels <= {call.args[1].__name__ for call in launch.call_args_list}
