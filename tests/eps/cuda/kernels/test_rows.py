import numpy as np
import pytest

from tests.eps.cuda.kernels.harness import assert_same_refusal, assert_tuned, each_float, one_node
from tests.support import floats

CONTRIB = "com.microsoft"
# Part of a warp, whole vectors, several warps, and beyond what the registers of a block hold.
WIDTHS = [(5, 1), (2, 3, 37), (9, 64), (3, 1032), (0, 8)]
LONG = [(2, 8203)]


@each_float
@pytest.mark.parametrize("shape", WIDTHS + LONG, ids=str)
def test_softmax(cupy, dtype, shape):
    comparison = assert_tuned(cupy, *one_node("Softmax", x := floats(*shape, dtype=dtype)))
    # The results are small, so only a bound in units of their own last place tells anything.
    (y,), exact = comparison.cuda.run(None, comparison.feeds), np.exp(x.astype(float))
    exact /= exact.sum(-1, keepdims=True)
    half_unit = np.spacing(exact.astype(dtype)).astype(float) / 2
    assert (np.abs(y.astype(float) - exact) <= half_unit + 2e-6 * exact).all()


@pytest.mark.parametrize(("opset", "axis"), [(13, 0), (13, 1), (11, 1), (11, 0)])
def test_softmax_along_other_axes(cupy, opset, axis):
    assert_tuned(cupy, *one_node("Softmax", floats(3, 9, 10), axis=axis), opset=opset)


def test_softmax_of_masked_and_huge_scores(cupy):
    x = np.float32([[-np.inf] * 3, [-np.inf, 0, -np.inf], [3e38, -3e38, 3e38], [-1e4, -1e4, -1e4]])
    assert_tuned(cupy, *one_node("Softmax", x))


@each_float
@pytest.mark.parametrize("shape", WIDTHS + LONG, ids=str)
def test_layer_norm(cupy, dtype, shape):
    scale, bias = (floats(shape[-1], seed=seed, dtype=dtype) for seed in (1, 2))
    inputs = floats(*shape, dtype=dtype), scale, bias
    assert_tuned(cupy, *one_node("LayerNormalization", *inputs, outputs=3), kernel="layer norm")


def test_layer_norm_of_several_axes_far_from_zero(cupy):
    x = floats(2, 3, 8) + 1000
    assert_tuned(cupy, *one_node("LayerNormalization", x, floats(1, 3, 8), axis=1, epsilon=0.1), tolerance=1e-3)


@pytest.mark.parametrize(
    ("x", "scale"), [((2, 3, 3), (3, 1)), ((3, 3, 1), (3, 1, 1)), ((2, 3, 3), (3,)), ((2, 0), (0,))]
)
def test_other_scales_and_empty_rows(cupy, x, scale):
    assert_tuned(cupy, *one_node("LayerNormalization", floats(*x), floats(*scale), axis=1))


@each_float
@pytest.mark.parametrize(("op_type", "outputs"), [("RMSNormalization", 1), ("SimplifiedLayerNormalization", 2)])
def test_rms_norm(cupy, dtype, op_type, outputs):
    assert_tuned(cupy, *one_node(op_type, floats(5, 72, dtype=dtype), floats(72, dtype=dtype), outputs=outputs))


@each_float
@pytest.mark.parametrize(
    ("op_type", "skip", "vectors", "outputs"),
    [
        ("SkipLayerNormalization", (2, 3, 40), 3, 4),
        ("SkipLayerNormalization", (3, 40), 1, 1),
        ("SkipSimplifiedLayerNormalization", (1, 3, 40), 2, 4),
        ("SkipSimplifiedLayerNormalization", (2, 3, 40), 1, 1),
    ],
)
def test_skip_layer_norm(cupy, dtype, op_type, skip, vectors, outputs):
    inputs = [
        floats(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate([(2, 3, 40), skip, *[(40,)] * vectors])
    ]
    assert_tuned(cupy, *one_node(op_type, *inputs, outputs=outputs, domain=CONTRIB))


def embedding(dtype=np.float32, width=24, position_rows=2, batch=2, **replaced):
    rng = np.random.default_rng(0)
    inputs = {
        "ids": rng.integers(0, 11, (batch, 5), np.int32),
        "segment_ids": rng.integers(0, 2, (batch, 5), np.int32),
        **{name: floats(rows, width, dtype=dtype) for name, rows in (("words", 11), ("positions", 7), ("segments", 2))},
        **{name: floats(width, seed=seed, dtype=dtype) for seed, name in enumerate(("gamma", "beta"))},
        "mask": rng.integers(0, 2, (batch, 5), np.int32),
        "position_ids": rng.integers(0, 7, (position_rows, 5), np.int32),
    }
    return one_node("EmbedLayerNormalization", *(inputs | replaced).values(), outputs=3, domain=CONTRIB)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"width": 301, "position_rows": 1},
        {"batch": 0, "position_rows": 0},
        dict.fromkeys(("segment_ids", "segments", "mask", "position_ids")),
    ],
    ids=str,
)
def test_embed_layer_norm(cupy, options):
    assert_tuned(cupy, *embedding(**options))


@pytest.mark.parametrize(("name", "bad"), [("ids", 11), ("ids", -1), ("segment_ids", 2), ("position_ids", 2**31 - 1)])
def test_an_id_out_of_range_is_refused(cupy, name, bad):
    assert_same_refusal(*embedding(**{name: np.full((2, 5), bad, np.int32)}))


@pytest.mark.parametrize(
    "model",
    [
        one_node("LayerNormalization", floats(2, 4), floats(3)),
        one_node("BiasGelu", floats(2, 4), floats(3), domain=CONTRIB),
        one_node("SkipLayerNormalization", floats(2, 4), floats(3, 4), floats(4), domain=CONTRIB),
    ],
)
def test_shapes_are_refused_as_on_the_cpu(cupy, model):
    assert_same_refusal(*model)
