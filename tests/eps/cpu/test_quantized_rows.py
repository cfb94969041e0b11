"""The kernels behind the quantiser's forms: rows with ranges of their own, and weights in blocks."""

import ml_dtypes
import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches, kernels_of
from tests.support import assert_matches_peer, build, floats, node, session

RESULTS = ["q", "step", "lowest"]


def quantized_rows(axis=-1):
    return [
        node("Sub", ["x", "centres"], ["centred"]),
        node("Mul", ["centred", "factors"], ["balanced"]),
        node("ReduceMin", ["balanced", "last" if axis == -1 else "first"], ["lowest"]),
        node("ReduceMax", ["balanced", "last"], ["highest"]),
        node("Sub", ["highest", "lowest"], ["range"]),
        node("Mul", ["range", "share"], ["exact_step"]),
        node("Max", ["exact_step", "least"], ["step"]),
        node("Sub", ["balanced", "lowest"], ["raised"]),
        node("Reciprocal", ["step"], ["per_step"]),
        node("Mul", ["raised", "per_step"], ["counted"]),
        node("QuantizeLinear", ["counted", "one", "zero"], ["q"]),
    ]


def row_constants(width):
    numbers = {"share": np.float32(1 / 255), "least": np.float32(1e-30), "one": np.float32(1), "zero": np.uint8(0)}
    axes = {"last": np.int64([-1]), "first": np.int64([0])}
    return {"centres": floats(width), "factors": floats(width, seed=1), **numbers, **axes}


def kernels_after_a_run(model, feeds):
    (native := session(model)).run(None, feeds)
    return kernels_of(native)


@pytest.mark.parametrize("shape", [(1,), (0, 5), (7, 15), (2, 3, 64), (9, 211)], ids=str)
def test_rows_become_the_same_bytes_as_by_their_nodes(shape):
    feeds, weights = {"x": floats(*shape)}, row_constants(shape[-1])
    assert_native_matches(quantized_rows(), feeds, weights, kernel="row quantiser", outputs=RESULTS, rtol=0, atol=0)


def test_a_value_between_the_nodes_can_still_be_an_output():
    feeds = {"x": floats(5, 20)}
    model = build(quantized_rows(), feeds, row_constants(20), outputs=["q", "range", "centred"])
    assert_matches_peer(model, feeds)
    assert "native row quantiser" in kernels_after_a_run(model, feeds)


@pytest.mark.parametrize(
    ("axis", "changed"),
    [(0, {}), (-1, {"share": np.float32(1 / 254)}), (-1, {"zero": np.int8(0)}), (-1, {"factors": floats(5, 20)})],
)
def test_nodes_that_only_look_alike_keep_their_meaning(axis, changed):
    feeds = {"x": floats(5, 20)}
    model = build(quantized_rows(axis), feeds, row_constants(20) | changed, outputs=RESULTS)
    assert_matches_peer(model, feeds)
    assert "native row quantiser" not in kernels_after_a_run(model, feeds)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
def test_weights_in_blocks_stay_packed(dtype, has_zero_points):
    rng, info, feeds = np.random.default_rng(0), ml_dtypes.iinfo(dtype), {"x": floats(2, 3, 70)}
    w, zeros = (rng.integers(int(info.min), int(info.max) + 1, (rows, 21)).astype(dtype) for rows in (70, 3))
    weights = {"w": w, "scales": floats(3, 21) / 100} | ({"zeros": zeros} if has_zero_points else {})
    nodes = [
        node("DequantizeLinear", list(weights), ["wide"], axis=0, block_size=32),
        node("MatMul", ["x", "wide"], ["y"]),
    ]
    model = build(nodes, feeds, weights, opset=21)
    assert_matches_peer(model, feeds, atol=1e-4)
    assert kernels_after_a_run(model, feeds) == {"native packed product"}
