"""Operators that converters write, each on seeded random cases against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, check, check_refused, one_node, run, run_peer
from tests.support import assert_same, floats, peer, session

SEEDS = range(12)
OLD = {"domain": "", "opset": 9}
DRAWS = {}


def draws(*op_types):
    """Registers a function from a generator to a node's inputs and options."""

    def register(draw):
        DRAWS.update(dict.fromkeys(op_types, draw))
        return draw

    return register


def normal(rng, *shape, dtype=np.float32):
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def sizes(rng, rank, low=1, high=5):
    return rng.integers(low, high, rank).tolist()


def any_tensor(rng, least_rank=1, dtype=np.float32):
    return (normal(rng, *sizes(rng, rng.integers(least_rank, 5))) * 3).astype(dtype)


def codes(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


@draws("Affine", "ScaledTanh", "ParametricSoftplus")
def _with_two_parameters(rng):
    return [any_tensor(rng, 0) * np.float32(pick(rng, 1, 50))], {"alpha": rng.normal(), "beta": rng.normal(), **OLD}


@draws("Scale")
def _scale(rng):
    return [any_tensor(rng, 0)], {"scale": rng.normal(), **OLD}


@draws("ImageScaler")
def _image_scaler(rng):
    x = normal(rng, *sizes(rng, 4))
    return [x], {"scale": rng.normal(), "bias": rng.normal(size=x.shape[1]).tolist(), **OLD}


@draws("DynamicSlice")
def _dynamic_slice(rng):
    x, dtype = any_tensor(rng), pick(rng, np.int32, np.int64)
    axes = pick(rng, None, rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].astype(dtype))
    count = x.ndim if axes is None else len(axes)
    return [x, rng.integers(-5, 2, count, dtype), rng.integers(-1, 7, count, dtype), axes], OLD


@draws("MemcpyFromHost", "MemcpyToHost")
def _copy(rng):
    return [any_tensor(rng, dtype=pick(rng, np.float32, np.int64))], {"domain": ""}


@draws("MurmurHash3")
def _murmur_hash(rng):
    shape, dtype = sizes(rng, rng.integers(3), 0, 9), pick(rng, np.int32, np.uint32, np.int64, np.uint64, "f4", "f8")
    x = np.asarray(np.abs(rng.normal(size=shape)) * 1e8).astype(dtype)
    if rng.random() < 0.6:
        x = np.array(["".join(rng.choice(list("abz é漢😀"), length)) for length in rng.permutation(24)], object)
    return [x], {"seed": pick(rng, 0, 42, -1, 2**32 - 5), "positive": pick(rng, 0, 1)}


@draws("CDist")
def _distances(rng):
    (rows, others, features), dtype = sizes(rng, 3, 1, 20), pick(rng, np.float32, np.float64)
    inputs = [normal(rng, rows, features, dtype=dtype), Weight(normal(rng, others, features, dtype=dtype))]
    return inputs, {"metric": pick(rng, "euclidean", "sqeuclidean")}


@draws("Inverse")
def _inverse(rng):
    side = rng.integers(1, 9)
    x = normal(rng, *sizes(rng, rng.integers(3)), side, side) + 6 * rng.permutation(np.eye(side))
    return [x.astype(pick(rng, np.float32, np.float64))], {}


@draws("CropAndResize")
def _crop_and_resize(rng):
    x = normal(rng, *sizes(rng, 2), *sizes(rng, 2, 1, 12))
    boxes = np.vstack([rng.uniform(-0.2, 1.2, (5, 4)), [0, 0, 1, 1], [1, 0.5, 0, 0.5], [np.nan, 0, 1, np.inf]])
    inputs = [x, boxes.astype(np.float32), rng.integers(0, len(x), 8, np.int32), Weight(np.int32(sizes(rng, 2, 1, 8)))]
    return inputs, {"mode": pick(rng, "bilinear", "nearest"), "extrapolation_value": rng.normal()}


@draws("QEmbedLayerNormalization")
def _quantized_embedding(rng):
    (batch, length), hidden, dtype = sizes(rng, 2), rng.integers(4, 20), pick(rng, np.uint8, np.int8)
    ids = [rng.integers(0, count, (batch, length), np.int32) for count in (9, 2)]
    tables = [Weight(codes(rng, dtype, *rows, hidden)) for rows in ([9], [6], [2], [], [])]
    mask = pick(rng, None, (np.arange(length) < rng.integers(0, length + 1, (batch, 1))).astype(np.int32))
    scales = [Weight(np.float32(rng.uniform(0.005, 0.02))) for _ in tables]
    zero_points = [Weight(codes(rng, dtype)) for _ in tables]
    if rng.random() < 0.3:
        ids[1] = tables[2] = scales[2] = zero_points[2] = None
    return [*ids, *tables, mask, *scales, *zero_points], {"outputs": (0, 1), "epsilon": 1e-5}


def _windows(rng, rank):
    return {"strides": sizes(rng, rank, 1, 3), "pads": sizes(rng, 2 * rank, 0, 2), "dilations": sizes(rng, rank, 1, 3)}


@draws("NhwcMaxPool")
def _max_pool(rng):
    rank = rng.integers(1, 4)
    x = codes(rng, pick(rng, np.uint8, np.int8), 2, *sizes(rng, rank, 5, 9), rng.integers(1, 20))
    return [x], {"kernel_shape": sizes(rng, rank, 2, 4), "ceil_mode": pick(rng, 0, 1), **_windows(rng, rank)}


@draws("QLinearConv")
def _quantized_conv(rng):
    """The scales are powers of two, so both runtimes round the same values."""
    rank, group, last, dtype = rng.integers(1, 3), pick(rng, 1, 2), pick(rng, 0, 1, 1), pick(rng, np.uint8, np.int8)
    x = codes(rng, dtype, 2, 3 * group, *sizes(rng, rank, 5, 9))
    w = codes(rng, np.int8, 4, 3, *sizes(rng, rank, 1, 4)) // 2
    bias = pick(rng, None, rng.integers(-999, 999, 4, np.int32))
    weights = [np.float32(0.5), codes(rng, dtype), w, np.float32(0.25), np.int8(0), np.float32(32), dtype(20), bias]
    inputs = [np.moveaxis(x, 1, -1) if last else x, *(y if y is None else Weight(y) for y in weights)]
    return inputs, {"channels_last": last, "group": group, **_windows(rng, rank)}


@draws("ConvTransposeWithDynamicPads")
def _conv_transpose(rng):
    rank, group = rng.integers(1, 3), pick(rng, 1, 2)
    x, w = normal(rng, 2, 4, *sizes(rng, rank, 3, 6)), Weight(normal(rng, 4, 3, *sizes(rng, rank, 2, 4)))
    options = _windows(rng, rank)
    return [x, w, np.int64(options.pop("pads")), pick(rng, None, normal(rng, 3 * group))], {"group": group, **options}


@draws("ExpandDims")
def _expand_dims(rng):
    x = any_tensor(rng, 0)
    return [x, np.int32(rng.integers(-x.ndim - 1, x.ndim + 1))], {}


@draws("GatherND")
def _gather_nd(rng):
    x, shape = any_tensor(rng), sizes(rng, rng.integers(3))
    indices = np.stack([rng.integers(-size, size, shape) for size in x.shape[: rng.integers(1, x.ndim + 1)]], -1)
    return [x, indices.astype(pick(rng, np.int32, np.int64))], {}


@draws("Pad")
def _pad(rng):
    x = normal(rng, *sizes(rng, rng.integers(1, 4), 3, 6))
    pads = rng.integers(0, 3, pick(rng, (2 * x.ndim,), (1, 2 * x.ndim)))
    return [x, pads, pick(rng, None, normal(rng, 1))], {"mode": pick(rng, "constant", "reflect", "edge")}


@draws("Range")
def _range(rng):
    dtype = pick(rng, np.int16, np.int32, np.int64, np.float32, np.float64)
    return [dtype(rng.integers(-9, 3)), dtype(rng.integers(-3, 9)), *pick(rng, [], [dtype(2.5)], [dtype(-1)])], {}


@draws("Trilu")
def _trilu(rng):
    x = any_tensor(rng, 2, pick(rng, np.float32, np.int64))
    return [x, pick(rng, None, np.int64(rng.integers(-3, 4)))], {"upper": pick(rng, 0, 1)}


@draws("Unique")
def _unique(rng):
    return [rng.integers(-4, 5, rng.integers(1, 30)).astype(np.float32)], {"outputs": (0, 1, 2)}


@draws("TransposeMatMul")
def _transpose_matmul(rng):
    (rows, depth, columns), flip_a, flip_b = sizes(rng, 3), pick(rng, 0, 1), pick(rng, 0, 1)
    a, b = normal(rng, 2, rows, depth), normal(rng, depth, columns)
    return [a.mT if flip_a else a, b.T if flip_b else b], {"transA": flip_a, "transB": flip_b, "alpha": rng.normal()}


@draws("MatMulInteger16")
def _matmul_integer(rng):
    rows, depth, columns = sizes(rng, 3, 1, 30)
    return [codes(rng, np.int16, *sizes(rng, rng.integers(2)), rows, depth), codes(rng, np.int16, depth, columns)], {}


@draws("UnfoldTensor")
def _unfold(rng):
    x = any_tensor(rng)
    dim = int(rng.integers(-x.ndim, x.ndim))
    return [x], {"dim": dim, "size": int(rng.integers(x.shape[dim])) + 1, "step": pick(rng, 1, 2, 3)}


@draws("DynamicTimeWarping")
def _time_warping(rng):
    costs = normal(rng, *pick(rng, [], [1]), *sizes(rng, 2, 1, 14))
    return [pick(rng, costs, costs.round())], {}  # Whole costs give ties.


@pytest.mark.parametrize("op_type", DRAWS)
def test_the_definition_agrees(op_type):
    for seed in SEEDS:
        inputs, options = DRAWS[op_type](np.random.default_rng(seed))
        assert_same(run(op_type, *inputs, **options), run_peer(op_type, *inputs, **options), 1e-4, 1e-5)


@pytest.mark.parametrize("op_type", DRAWS)
def test_rewrites_do_not_mistake_it_for_a_standard_operator(op_type):
    inputs, options = DRAWS[op_type](np.random.default_rng(len(SEEDS)))
    model, feeds = one_node(op_type, *inputs, **options)
    assert_same(session(model, native=False).run(None, feeds), peer(model).run(None, feeds), 1e-4, 1e-5)


@pytest.mark.parametrize("op_type", ["CropAndResize", "ImageScaler", "NhwcMaxPool", "UnfoldTensor"])
def test_the_default_path_agrees(op_type):
    inputs, options = DRAWS[op_type](np.random.default_rng(len(SEEDS)))
    check(op_type, *inputs, **options)


@pytest.mark.parametrize("activation", ["ScaledTanh", "ParametricSoftplus"])
def test_fused_gemm_takes_the_experimental_activations(activation):
    check("FusedGemm", floats(3, 4), floats(4, 5), activation=activation, activation_alpha=1.5, activation_beta=0.7)


def test_a_singular_matrix_gives_nan_and_spares_its_batch():
    (y,) = run("Inverse", np.float32([[[1, 2], [2, 4]], [[2, 0], [0, 4]]]))
    assert_same([y], [np.float32([np.full((2, 2), np.nan), [[0.5, 0], [0, 0.25]]])])


def test_unsigned_16_bit_products_are_unsigned():
    assert_same(run("MatMulInteger16", np.uint16([[65535]]), np.uint16([[65535]])), [np.uint32([[65535**2]])])


def test_the_distance_between_equal_rows_is_never_nan():
    x = floats(40, 7) + 100
    assert (run("CDist", x, x, metric="euclidean")[0] >= 0).all()


def test_image_scaler_needs_no_bias_and_no_old_opset():
    assert_same(run("ImageScaler", floats(1, 2, 3, 3), scale=2.0, domain=""), [floats(1, 2, 3, 3) * 2])


IMAGE, BOX = floats(1, 2, 4, 4), np.float32([[0, 0, 1, 1]])


@pytest.mark.parametrize(
    ("error", "text", "op_type", "inputs", "options"),
    [
        (errors.InvalidArgument, "needs [rows, 3]", "CDist", [floats(2, 3), floats(2, 4)], {}),
        (errors.Fail, "not 'cosine'", "CDist", [floats(2, 3), floats(2, 3)], {"metric": "cosine"}),
        (errors.InvalidArgument, "square matrices", "Inverse", [floats(2, 3)], {}),
        (errors.InvalidGraph, "32 or 64 bits, not int8", "MurmurHash3", [np.int8([1])], {}),
        (errors.InvalidArgument, "batch index", "CropAndResize", [IMAGE, BOX, np.int32([1]), np.int32([2, 2])], {}),
        (errors.InvalidArgument, "not [2, 0]", "CropAndResize", [IMAGE, BOX, np.int32([0]), np.int32([2, 0])], {}),
        (errors.InvalidArgument, "needs [batch, 3,", "ImageScaler", [IMAGE], {"bias": [1.0, 2.0, 3.0], **OLD}),
        (errors.InvalidArgument, "windows of size 5", "UnfoldTensor", [IMAGE], {"size": 5}),
        (errors.InvalidArgument, "needs [rows, columns]", "DynamicTimeWarping", [IMAGE], {}),
    ],
)
def test_bad_input_is_refused(error, text, op_type, inputs, options):
    check_refused(error, text, op_type, *inputs, **options)


def test_an_embedding_from_the_peers_quantiser_agrees(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    ids, tables = np.int32([[0, 3, 1], [2, 2, 0]]), [Weight(floats(*rows, 8)) for rows in ([9], [6], [4], [], [])]
    model, feeds = one_node("EmbedLayerNormalization", ids, ids, *tables, np.ones_like(ids), outputs=(0, 1))
    quantize_dynamic(model, tmp_path / "model.onnx", op_types_to_quantize=["EmbedLayerNormalization"])
    model = onnx.load(tmp_path / "model.onnx")
    assert [node.op_type for node in model.graph.node] == ["QEmbedLayerNormalization"]
    assert_same(session(model, native=False).run(None, feeds), peer(model).run(None, feeds), 1e-4, 1e-5)


def assert_converted_model_agrees(estimator, x, op_type, expected, **options):
    from skl2onnx import to_onnx

    model = to_onnx(estimator, x[:1], **options)
    assert op_type in {node.op_type for node in model.graph.node}
    results = session(model).run(None, {"X": x})
    assert_same(results, peer(model).run(None, {"X": x}), 1e-4, 1e-5)
    np.testing.assert_array_equal(results[0], expected)


def test_a_pipeline_with_a_feature_hasher_agrees():
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    x = np.random.default_rng(0).choice(["red", "green", "blå", "青", "a longer phrase"], (30, 3)).astype(object)
    pipeline = make_pipeline(FeatureHasher(16, input_type="string", dtype=np.float32), LogisticRegression())
    pipeline.fit(x, (x == "red").sum(1))
    options = {"initial_types": [("X", StringTensorType([None, 3]))], "options": {"zipmap": False}}
    assert_converted_model_agrees(pipeline, x, "MurmurHash3", pipeline.predict(x), **options)


def test_nearest_neighbours_by_cdist_agree():
    from sklearn.neighbors import KNeighborsClassifier

    known, x = floats(40, 5), floats(12, 5)
    neighbours = KNeighborsClassifier(3).fit(known, (known[:, 0] > 0).astype(np.int64))
    options = {"optim": "cdist", "zipmap": False}
    assert_converted_model_agrees(neighbours, x, "CDist", neighbours.predict(x), options=options)
