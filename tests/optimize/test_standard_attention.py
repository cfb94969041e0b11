import numpy as np
import pytest
from onnx import TensorProto

from tests.eps.cpu.harness import kernels_of
from tests.optimize.terms import Input, Term, assert_kept, checked_op_types, model_of, op_types, optimized, tensor
from tests.support import assert_same, build, floats, node, session

ROWS_OFF = np.array([[True], [False], [True]])
MASKINGS = {
    "none": ([], {}),
    "causal": ([], {"is_causal": 1}),
    "window": ([], {"left_window_size": 0, "right_window_size": 1, "scale": 0.3}),
    "boolean": ([(floats(2, 1, 3, 5) > -0.5) & ROWS_OFF], {"is_causal": 1}),
    "by head": ([np.where(ROWS_OFF, floats(4, 3, 5), np.float32(-np.inf))], {}),
    "short": ([floats(3, 1)], {}),
    "lengths": ([None, None, None, np.array([2, 5])], {"is_causal": 1}),
}


def operands(rank, key_heads, free=(0,), dtype=np.float32):
    shapes = [(2, 4, 3, 8), (2, key_heads, 5, 8), (2, key_heads, 5, 6)]
    if rank == 3:
        shapes = [(batch, length, heads * size) for batch, heads, length, size in shapes]
    inputs = [tensor(*shape, seed=seed, free=free, dtype=dtype) for seed, shape in enumerate(shapes)]
    return inputs, {"q_num_heads": 4, "kv_num_heads": key_heads} if rank == 3 else {}


def assert_fused(model, feeds):
    left = checked_op_types(model, feeds)
    assert "DotProductAttention" in left
    assert "Attention" not in left
    native = session(model)
    assert_same(native.run(None, feeds), session(model, native=False, optimize=False).run(None, feeds), 1e-4, 1e-5)
    assert "native attention" in kernels_of(native)


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("free", [(0,), range(4)], ids=["batch", "free"])
@pytest.mark.parametrize("key_heads", [2, 4])
@pytest.mark.parametrize("rank", [3, 4])
def test_it_is_fused(rank, key_heads, free, masking):
    (inputs, heads), (masks, attributes) = operands(rank, key_heads, free), MASKINGS[masking]
    masks = [None if mask is None else Input(mask, free) for mask in masks]
    assert_fused(*model_of(Term("Attention", *inputs, *masks, **heads, **attributes), opset=25))


@pytest.mark.parametrize("outputs", [["y"], ["y", "keys", "values"], ["y", "", "values"]])
@pytest.mark.parametrize("past", [0, 7])
@pytest.mark.parametrize("rank", [3, 4])
def test_the_past_is_concatenated(rank, past, outputs):
    inputs, heads = operands(rank, 2)
    feeds = dict(zip("qkv", [x.feed for x in inputs], strict=True))
    feeds |= {"past_k": floats(2, 2, past, 8), "past_v": floats(2, 2, past, 6)}
    nodes = [node("Attention", [*"qkv", "", "past_k", "past_v"], outputs, is_causal=1, **heads)]
    assert_fused(build(nodes, feeds, opset=23), feeds)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
def test_empty_inputs(batch, queries, keys):
    inputs = tensor(batch, queries, 8), tensor(batch, keys, 4), tensor(batch, keys, 3), tensor(queries, keys)
    assert_fused(*model_of(Term("Attention", *inputs, q_num_heads=2, kv_num_heads=1), opset=24))


def test_a_nan_is_not_taken_for_a_masked_row():
    (query, key, value), _ = operands(4, 4)
    query.feed[0, 0, 0, 0] = np.nan
    model, feeds = model_of(Term("Attention", query, key, value, ROWS_OFF.repeat(5, 1)), opset=24)
    (y,) = session(model).run(None, feeds)
    assert np.isnan(y[0, 0, 0]).all()
    assert not y[:, :, 1].any()


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [(np.float32, {"softcap": 2.0}), (np.float32, {"softmax_precision": TensorProto.FLOAT16}), (np.float64, {})],
)
def test_other_arithmetic_is_kept(dtype, attributes):
    assert_kept(Term("Attention", *operands(4, 4, dtype=dtype)[0], **attributes), opset=24)


def test_it_is_kept_when_its_scores_are_read():
    feeds = {name: floats(1, 2, 3, 4) for name in "qkv"}
    model = build([node("Attention", list(feeds), ["y", "", "", "scores"])], feeds, opset=24)
    assert op_types(optimized(model)) == ["Attention"]
