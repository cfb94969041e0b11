import numpy as np
import pytest

from arrayort.eps.cuda.overrides import convolution
from tests.eps.cuda.kernels.harness import assert_same_refusal, assert_tuned, each_layout, one_node
from tests.support import floats, node

CONVOLUTIONS = [
    ((2, 8, 7, 6), (5, 8, 3, 3), {"pads": (1, 1, 1, 1)}),
    ((2, 3, 9, 8), (4, 3, 3, 2), {"strides": (2, 3), "dilations": (2, 1), "pads": (0, 3, 2, 1)}),
    ((2, 8, 4, 5), (6, 8, 1, 1), {}),
    ((2, 8, 4, 5), (6, 4, 1, 1), {"group": 2}),
    ((1, 4, 2, 2), (3, 4, 1, 1), {"strides": (2, 2), "pads": (1, 1, 0, 0)}),
    ((2, 6, 11), (4, 3, 4), {"group": 2, "auto_pad": "SAME_LOWER"}),
    ((1, 2, 4, 5, 3), (4, 1, 2, 3, 2), {"group": 2, "pads": (1, 0, 1, 0, 1, 0)}),
    ((0, 3, 4, 4), (2, 3, 3, 3), {}),
    # Depthwise.
    ((2, 16, 6, 7), (16, 1, 3, 3), {"group": 16, "pads": (1, 1, 1, 1), "strides": (2, 1)}),
    ((2, 3, 10), (3, 1, 5), {"group": 3, "dilations": (2,), "pads": (4, 0)}),
    ((0, 3, 4, 4), (3, 1, 3, 3), {"group": 3}),
]


@pytest.mark.parametrize(("dtype", "nhwc"), [(np.float32, False), (np.float32, True), (np.float16, False)])
@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS, ids=str)
def test_conv(cupy, dtype, nhwc, x, w, attributes):
    inputs = floats(*x, dtype=dtype), (floats(*w) / 4).astype(dtype), floats(w[0], dtype=dtype)
    assert_tuned(cupy, *one_node("Conv", *inputs, **attributes), constants=["x1"], nhwc=nhwc)


@each_layout
def test_conv_with_fed_weights_and_no_bias_in_parts(cupy, nhwc, monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_UNFOLDED", 500)
    assert_tuned(cupy, *one_node("Conv", floats(5, 3, 5, 5), floats(4, 3, 3, 3)), nhwc=nhwc)


@each_layout
@pytest.mark.parametrize("bias", ["b", ""])
def test_one_kernel_adds_the_bias_and_does_what_follows(cupy, nhwc, bias):
    nodes = [node("Conv", ["x", "w", bias], ["c"]), node("Add", ["r", "c"], ["s"]), node("Relu", ["s"], ["y"])]
    feeds = {"x": floats(2, 3, 5, 5), "w": floats(4, 3, 2, 2), "b": floats(4), "r": floats(2, 4, 4, 4)}
    comparison = assert_tuned(cupy, nodes, feeds, constants=["w", "b"], nhwc=nhwc)
    assert comparison.kernels == {"convolution, channels last" if nhwc else "convolution"}


@pytest.mark.parametrize("dtype", [np.float32, "bfloat16"])
@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        ("MaxPool", (2, 8, 7, 6), {"kernel_shape": (3, 3), "strides": (2, 2), "pads": (1, 1, 1, 1)}),
        (
            "MaxPool",
            (1, 3, 5, 4, 6),
            {"kernel_shape": (2, 2, 2), "dilations": (2, 1, 2), "strides": (2, 3, 2), "ceil_mode": 1},
        ),
        ("MaxPool", (1, 2, 2), {"kernel_shape": (3,)}),
        ("AveragePool", (2, 8, 7, 6), {"kernel_shape": (3, 2), "pads": (2, 1, 1, 0)}),
        (
            "AveragePool",
            (2, 3, 8),
            {"kernel_shape": (3,), "strides": (2,), "pads": (1, 1), "ceil_mode": 1, "count_include_pad": 1},
        ),
        (
            "AveragePool",
            (2, 3, 8),
            {"kernel_shape": (3,), "strides": (2,), "dilations": (2,), "ceil_mode": 1, "count_include_pad": 1},
        ),
        ("GlobalAveragePool", (2, 40, 7, 7), {}),
        ("GlobalAveragePool", (1, 3, 3000), {}),
        ("GlobalAveragePool", (2, 0, 3), {}),
        ("GlobalMaxPool", (2, 5, 3, 4, 5), {}),
    ],
    ids=str,
)
def test_pools(cupy, dtype, op_type, x, attributes):
    assert_tuned(cupy, *one_node(op_type, floats(*x, dtype=dtype), **attributes))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(cupy, mode):
    inputs = floats(2, 3, 4, 5), None, None, np.int64([2, 3, 7, 3])
    assert_tuned(cupy, *one_node("Resize", *inputs, mode=mode), constants=["x3"], finite=["x0"])


def test_layers_of_16_bits_keep_their_channels_last(cupy):
    """So the second convolution, of one tap, is a bare product."""
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], pads=[1] * 4),
        node("MaxPool", ["c"], ["p"], kernel_shape=[2, 2]),
        node("Conv", ["p", "d"], ["e"], group=12),
        node("Conv", ["e", "v"], ["y"]),
    ]
    shapes = {"x": (2, 3, 5, 6), "w": (12, 3, 3, 3), "b": (12,), "d": (12, 1, 2, 2), "v": (4, 12, 1, 1)}
    feeds = {name: floats(*shape, dtype=np.float16) / 2 for name, shape in shapes.items()}
    comparison = assert_tuned(cupy, nodes, feeds, constants=list("wbdv"), tolerance=1e-2)
    assert comparison.kernels == {"convolution, channels last", "pool", "depthwise convolution"}


# Inside, empty, reversed, across the edges, outside, and far larger than the image.
REGIONS = [
    [1, 0.5, 6, 5],
    [2, 2, 2, 2],
    [5, 4, 1, 1],
    [-3.2, -2.3, 12.1, 9.3],
    [30, 30, 41, 45],
    [-70.3, -61, 80, 90.2],
]


def roi_align(regions, images, dtype=np.float32, **attributes):
    inputs = floats(2, 8, 6, 7, dtype=dtype), np.array(regions, dtype).reshape(-1, 4), np.int64(images)
    return one_node("RoiAlign", *inputs, output_height=2, output_width=3, **attributes)


@pytest.mark.parametrize(
    ("dtype", "opset", "attributes"),
    [
        (np.float32, 16, {}),
        (np.float32, 16, {"mode": "max", "spatial_scale": 0.7}),
        (np.float32, 10, {"sampling_ratio": 2}),
        (np.float16, 16, {"coordinate_transformation_mode": "output_half_pixel"}),
        ("bfloat16", 22, {"sampling_ratio": 3, "mode": "max"}),
    ],
    ids=str,
)
def test_roi_align(cupy, dtype, opset, attributes):
    assert_tuned(
        cupy, *roi_align(REGIONS, [0, 1] * 3, dtype, **attributes), finite=["x1"], kernel="roi align", opset=opset
    )


def test_no_regions(cupy):
    assert_tuned(cupy, *roi_align([], []))


@pytest.mark.parametrize(("corner", "image"), [(1, 2), (1, -1), (np.nan, 0), (-np.inf, 0)])
def test_bad_regions_are_refused(cupy, corner, image):
    assert_same_refusal(*roi_align([[corner, 1, 2, 2]], [image]))


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    ("shape", "thresholds"),
    [
        ((2, 3, 37), (5, 0.3, 0.1)),
        ((1, 2, 300), (2**63 - 1, 0.1)),
        ((1, 2, 9), (4,)),
        ((1, 2, 9), (4, 0.5, 99.0)),
        ((1, 2, 9), ()),
        ((1, 2, 0), (4,)),
    ],
    ids=str,
)
def test_non_max_suppression(cupy, center_point_box, shape, thresholds):
    boxes, scores = (
        floats(shape[0], shape[2], 4).round(1),
        floats(*shape).round(1),
    )  # With ties, and zeros of both signs.
    inputs = [np.array([x], np.int64 if isinstance(x, int) else np.float32) for x in thresholds]
    model = one_node("NonMaxSuppression", boxes, scores, *inputs, center_point_box=center_point_box)
    assert_tuned(
        cupy,
        *model,
        constants=[f"x{2 + n}" for n in range(len(inputs))],
        kernel="cupy" if inputs and shape[2] else None,
    )
