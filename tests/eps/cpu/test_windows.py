import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches, kernels_of
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("each_target")

CONVOLUTIONS = [
    ((1, 3, 17, 19), (21, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    ((2, 19, 7, 9), (33, 19, 1, 1), {}),
    ((2, 19, 7, 9), (33, 19, 1, 1), {"strides": [2, 3]}),
    ((2, 35, 13, 11), (37, 35, 3, 3), {"pads": [1] * 4}),
    ((1, 64, 29, 30), (64, 64, 3, 3), {"pads": [1, 0, 2, 1]}),
    ((1, 5, 6, 7), (4, 5, 3, 3), {"dilations": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((1, 1, 5, 5), (1, 1, 2, 3), {"pads": [4, 0, 1, 5]}),
    ((2, 12, 8, 7), (15, 4, 3, 2), {"group": 3, "pads": [1, 0, 0, 1]}),
    ((2, 5, 8, 7), (10, 1, 3, 3), {"group": 5}),
    ((2, 9, 41), (1, 9, 7), {"pads": [9, 9], "dilations": [3]}),
    ((1, 3, 5, 6, 7), (9, 3, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1], "strides": [1, 2, 1]}),
    ((1, 3, 5, 6, 7), (3, 1, 2, 3, 2), {"group": 3}),
    ((0, 3, 5, 5), (4, 3, 3, 3), {"pads": [1] * 4}),
    # Winograd's, with patches of 4 and of 2.
    ((2, 32, 9, 6), (48, 32, 3, 3), {}),
    ((1, 48, 1, 1), (32, 48, 3, 3), {"pads": [1, 4, 3, 1]}),
    ((0, 32, 5, 5), (32, 32, 3, 3), {}),
    ((1, 144, 7, 5), (240, 144, 3, 3), {"auto_pad": "SAME_LOWER"}),
    # Depthwise.
    ((1, 9, 50), (9, 1, 35), {"group": 9, "pads": [17, 17]}),
    ((2, 77, 9, 11), (77, 1, 3, 3), {"group": 77, "pads": [1] * 4}),
    ((1, 96, 31, 29), (96, 1, 3, 3), {"group": 96, "pads": [0, 0, 1, 1], "strides": [2, 2]}),
    ((1, 3, 6, 5), (3, 1, 5, 7), {"group": 3, "pads": [6, 3, 2, 8], "dilations": [2, 1]}),
    ((2, 19, 23), (19, 1, 3), {"group": 19, "pads": [9, 9], "dilations": [9]}),
    ((0, 8, 5, 5), (8, 1, 3, 3), {"group": 8}),
]


@pytest.mark.parametrize(("x", "w", "attributes"), CONVOLUTIONS)
def test_conv(x, w, attributes):
    conv = node("Conv", ["x", "w", "b"], ["y"], **attributes)
    assert_native_matches([conv], {"x": floats(*x)}, {"w": floats(*w) / 4, "b": floats(w[0])}, kernel="convolution")


def test_winograd_rounds_about_as_little_as_a_direct_sum():
    feeds = {"x": floats(1, 64, 28, 28)}
    weights, conv = {"w": floats(64, 64, 3, 3)}, [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    wide_feeds, wide_weights = ({name: x.astype(np.float64) for name, x in each.items()} for each in (feeds, weights))
    (exact,) = session(build(conv, wide_feeds, wide_weights)).run(None, wide_feeds)
    (result,) = session(build(conv, feeds, weights)).run(None, feeds)
    assert abs(result - exact).max() < 4e-6 * abs(exact).max()


@pytest.mark.parametrize(("w", "group"), [((8, 6, 3, 3), 1), ((6, 1, 3, 3), 6), ((4, 3, 3, 3), 2)])
def test_conv_with_fed_filters(w, group):
    conv = node("Conv", ["x", "w"], ["y"], group=group, pads=[1] * 4)
    assert_native_matches([conv], {"x": floats(2, 6, 5, 7), "w": floats(*w)}, kernel="convolution")


@pytest.mark.parametrize("other", [(2, 18, 5, 7), (2, 18, 1, 1), (2, 1, 5, 7), (7,)])
@pytest.mark.parametrize("group", [1, 2, 18])
def test_residual_and_activation_join_the_convolution(group, other):
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], group=group, pads=[1] * 4),
        node("Add", ["c", "other"], ["s"]),
        node("Clip", ["s", "low", "high"], ["y"]),
    ]
    weights = {"w": floats(18, 18 // group, 3, 3), "b": floats(18), "low": np.float32(0), "high": np.float32(6)}
    native = assert_native_matches(
        nodes, {"x": floats(2, 18, 5, 7), "other": floats(*other)}, weights, kernel="convolution"
    )
    assert kernels_of(native) == {"native convolution"}


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 19, 13), (19, 11, 16), {"strides": [8], "pads": [4, 4]}),
        ((1, 5, 6, 7), (5, 9, 3, 3), {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}),
        ((2, 6, 4, 5), (6, 2, 2, 5), {"strides": [3, 4], "dilations": [2, 3], "group": 3}),
        ((1, 2, 4, 5), (2, 3, 3, 2), {"strides": [2, 3], "output_shape": [9, 15]}),
        ((1, 2, 3, 4, 2), (2, 3, 2, 3, 1), {"auto_pad": "SAME_LOWER"}),
        ((0, 2, 4), (2, 3, 3), {}),
    ],
)
def test_conv_transpose(x, w, attributes, bias):
    weights = {"w": floats(*w)} | ({"b": floats(w[1] * attributes.get("group", 1))} if bias else {})
    conv = node("ConvTranspose", ["x", *weights], ["y"], **attributes)
    assert_native_matches([conv], {"x": floats(*x)}, weights, kernel="convolution")


@pytest.mark.parametrize(
    ("op_type", "extra"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        ((2, 77, 13, 11), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ((1, 3, 8, 9), {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [0, 1, 1, 0], "ceil_mode": 1}),
        ((1, 1, 9, 9), {"kernel_shape": [2, 3], "dilations": [3, 2], "auto_pad": "SAME_LOWER"}),
        ((3, 9, 21), {"kernel_shape": [4], "strides": [3], "pads": [2, 3]}),
        ((0, 4, 5, 5), {"kernel_shape": [2, 2]}),
    ],
)
def test_pool(x, attributes, op_type, extra):
    kernel = "pool" if x[1] > 1 else None  # One channel would not fill the hand kernel's vectors.
    assert_native_matches([node(op_type, ["x"], ["y"], **attributes, **extra)], {"x": floats(*x)}, kernel=kernel)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("x", [(1, 1, 1, 1), (3, 131, 7, 5), (2, 9, 33), (0, 4, 3, 3)])
def test_global_pool(x, op_type):
    assert_native_matches([node(op_type, ["x"], ["y"])], {"x": floats(*x)})


def test_the_average_of_a_large_image_is_accurate():
    feeds = {"x": np.full((1, 1, 1024, 1024), 0.7, np.float32)}
    model = build([node("GlobalAveragePool", ["x"], ["y"])], feeds)
    assert session(model).run(None, feeds)[0].item() == pytest.approx(0.7, rel=1e-6)


def test_an_infinite_depthwise_filter_meets_the_pads():
    feeds, filters = {"x": floats(1, 2, 4)}, np.float32([[[np.inf, 1, 1]], [[1, 1, 1]]])
    model = build([node("Conv", ["x", "w"], ["y"], group=2, pads=[1, 1])], feeds, {"w": filters})
    assert_same(session(model).run(None, feeds), session(model, native=False).run(None, feeds))


@pytest.mark.parametrize("outlier", [-9999, 1e8, 1e30])
def test_an_outlier_stays_within_its_windows(outlier, each_target):
    feeds = {"x": floats(1, 32, 16, 16)}
    feeds["x"][:, :, 5, 5] = outlier
    model = build([node("Conv", ["x", "w"], ["y"], pads=[1] * 4)], feeds, {"w": floats(32, 32, 3, 3) / 17})
    (actual,), (expected,) = (session(model, native=native).run(None, feeds) for native in (True, False))
    actual[:, :, 4:7, 4:7] = expected[:, :, 4:7, 4:7]
    assert_same([actual], [expected], atol=1e-5)


@pytest.mark.parametrize("zero_points", [0, 1, 2])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 3, 9, 8), (20, 3, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
        ((1, 6, 11), (4, 3, 2), {"group": 2, "dilations": [3]}),
        ((1, 19, 6, 7), (19, 1, 3, 3), {"group": 19, "auto_pad": "SAME_UPPER"}),
        ((1, 2, 400), (2, 1, 399), {"group": 2}),
        ((1, 600, 2, 3), (5, 600, 1, 1), {}),
        ((0, 4, 3, 3), (2, 4, 1, 1), {}),
    ],
)
def test_integer_convolutions_are_exact(x, w, attributes, zero_points, each_target):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.integers(200, 256, x, np.uint8), "x_zero": np.array(3, np.uint8)}
    weights = {"w": rng.integers(-128, -90, w, np.int8), "w_zero": rng.integers(100, 128, w[:1], np.int8)}
    conv = node("ConvInteger", ["x", "w", "x_zero", "w_zero"][: 2 + zero_points], ["y"], **attributes)
    assert_native_matches([conv], feeds, weights, kernel="integer convolution")


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 36, 9, 17), (36, 4, 3, 3), {"pads": [1] * 4}),
        ((1, 24, 8, 9), (24, 8, 2, 3), {"strides": [2, 2], "pads": [0, 1, 1, 0]}),
        ((1, 22, 19), (22, 2, 5), {"dilations": [2], "pads": [3, 1]}),
    ],
)
def test_narrow_groups_share_a_vector_but_no_values(x, w, attributes):
    conv = node("Conv", ["x", "w", "b"], ["y"], group=w[0] // w[1], **attributes)
    assert_native_matches([conv], {"x": floats(*x)}, {"w": floats(*w), "b": floats(w[0])}, kernel="convolution")
