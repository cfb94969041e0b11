"""Attention, QAttention, MultiHeadAttention and LongformerAttention."""

import numpy as np
import pytest
from onnx import TensorProto
from scipy.special import softmax

from arrayort import errors
from tests.ops.contrib.harness import Weight, check, check_refused, one_node, run, run_peer
from tests.ops.one_node import BFLOAT16, integers
from tests.support import assert_matches_peer, assert_same, floats

BATCH, LENGTH, HEADS, SIZE = 3, 5, 2, 4
HIDDEN = HEADS * SIZE
X, WEIGHTS, BIAS = floats(BATCH, LENGTH, 6), floats(6, 3 * HIDDEN) / 2, floats(3 * HIDDEN)
QUERY = floats(BATCH, LENGTH, HIDDEN)


def flags(*shape):
    """The first key always counts. A query with none would round its scores to the precision of -10000."""
    mask = integers(*shape, low=0, high=1, dtype=np.int32)
    mask[..., 0] = 1
    return mask


MASKS = {
    "none": lambda keys: None,
    "ends": lambda keys: np.int32([keys, 1, 3]),
    "keys": lambda keys: flags(BATCH, keys),
    "pairs": lambda keys: flags(BATCH, LENGTH, keys),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [None, 0, 2])
def test_attention(mask, unidirectional, past):
    cache = None if past is None else floats(2, BATCH, HEADS, past, SIZE)
    inputs = X, Weight(WEIGHTS), Weight(BIAS), MASKS[mask](LENGTH + (past or 0)), cache
    check(
        "Attention",
        *inputs,
        num_heads=HEADS,
        unidirectional=unidirectional,
        outputs=(0, 1) if past is not None else (0,),
    )


@pytest.mark.parametrize(
    "mask",
    [np.int32([5, 4, 3, 0, 2, 1]), np.int32([5, 1, 3, *range(8)]), np.int32([[1]]), np.ones((BATCH, 1), np.int32)],
)
def test_attention_with_rarer_masks(mask):
    check("Attention", X, Weight(WEIGHTS), Weight(BIAS), mask, num_heads=HEADS)


def test_masked_keys_are_only_lowered():
    mask = np.int32([0, 2, 5])
    check("Attention", X, Weight(WEIGHTS), Weight(BIAS), mask, num_heads=HEADS, mask_filter_value=-2.0, scale=0.3)


@pytest.mark.parametrize("leading", [(BATCH, HEADS), (1, HEADS), (BATCH, 1), (1, 1)])
def test_attention_bias_and_unequal_sizes(leading):
    weights = Weight(floats(6, 22) / 2), Weight(floats(22))
    inputs = X, *weights, flags(BATCH, LENGTH), None, floats(*leading, LENGTH, LENGTH)
    check("Attention", *inputs, num_heads=HEADS, qkv_hidden_sizes=[8, 8, 6])


def test_mask_by_position_is_cut_to_the_queries():
    mask, past = flags(BATCH, 1, 9, 9), floats(2, BATCH, HEADS, 2, SIZE)
    options = {"num_heads": HEADS, "outputs": (0, 1)}
    expected = run_peer("Attention", X, WEIGHTS, BIAS, mask[:, 0, 2:7, :7].copy(), past, **options)
    assert_same(run("Attention", X, WEIGHTS, BIAS, mask, past, **options), expected, atol=1e-5)


def test_shared_buffer_keeps_its_length_and_its_tail():
    buffer, options = floats(2, BATCH, HEADS, 9, SIZE), {"num_heads": HEADS, "unidirectional": 1, "outputs": (0, 1)}
    y, present = run_peer("Attention", X, WEIGHTS, BIAS, None, buffer[:, :, :, :2].copy(), **options)
    actual = run(
        "Attention", X, WEIGHTS, BIAS, None, buffer, None, np.int32([2]), past_present_share_buffer=1, **options
    )
    assert_same(actual, [y, np.concatenate([present, buffer[:, :, :, 7:]], 3)], atol=1e-5)


@pytest.mark.parametrize("turned", [2, SIZE])
def test_rotary_attention_is_rotary_embedding_then_attention(turned):
    past = floats(2, BATCH, HEADS, 2, SIZE)
    query, key, value = np.split(X @ WEIGHTS + BIAS, 3, 2)
    angles = np.outer(np.arange(8), 10000.0 ** -(np.arange(0, turned, 2) / turned)).astype(np.float32)
    rotary = {"num_heads": HEADS, "rotary_embedding_dim": turned}
    query, key = (
        run_peer("RotaryEmbedding", x, [2], np.cos(angles), np.sin(angles), **rotary)[0] for x in (query, key)
    )
    y, *present = run_peer(
        "MultiHeadAttention", query, key, value, *[None] * 3, *past, num_heads=HEADS, outputs=(0, 1, 2)
    )
    actual = run("Attention", X, WEIGHTS, BIAS, None, past, do_rotary=1, outputs=(0, 1), **rotary)
    assert_same(actual, [y, np.stack(present)], atol=1e-5)


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("past", [None, floats(2, BATCH, HEADS, 2, SIZE)])
def test_quantized_attention(per_column, past):
    shape = (3 * HIDDEN,) if per_column else ()
    x, weights = (integers(*each.shape, low=0, high=255, dtype=np.uint8) for each in (X, WEIGHTS))
    scale, zero = (1 + np.abs(floats(*shape))) / 400, integers(*shape, low=120, high=135, dtype=np.uint8)
    inputs = x, weights, BIAS, np.float32(0.02), scale, np.int32([5, 1, 3]), np.uint8(128), zero, past
    check("QAttention", *inputs, num_heads=HEADS, unidirectional=1, outputs=(0,) if past is None else (0, 1))


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("bias", [None, Weight(floats(22))])
@pytest.mark.parametrize(("keys", "unidirectional"), [(7, 0), (LENGTH, 1), (7, 1), (3, 1)])
def test_multi_head_attention(mask, bias, keys, unidirectional):
    inputs = QUERY, floats(BATCH, keys, HIDDEN, seed=1), floats(BATCH, keys, 6), bias, MASKS[mask](keys)
    check("MultiHeadAttention", *inputs, floats(1, HEADS, LENGTH, keys), num_heads=HEADS, unidirectional=unidirectional)


@pytest.mark.parametrize("length", [1, LENGTH])
def test_multi_head_attention_with_a_past(length):
    new = [floats(BATCH, length, HIDDEN, seed=seed) for seed in range(3)]
    inputs = *new, BIAS, flags(BATCH, length + 2), None, *floats(2, BATCH, HEADS, 2, SIZE)
    check("MultiHeadAttention", *inputs, num_heads=HEADS, unidirectional=1, outputs=(0, 1, 2))


@pytest.mark.parametrize("bias", [None, Weight(BIAS)])
def test_cross_attention_on_cached_heads(bias):
    check("MultiHeadAttention", QUERY, *floats(2, BATCH, HEADS, 7, SIZE), bias, num_heads=HEADS, scale=0.2)


def test_scores_as_an_output():
    inputs = *floats(3, BATCH, LENGTH, HIDDEN), None, flags(BATCH, LENGTH + 2), None, *floats(2, BATCH, HEADS, 2, SIZE)
    model, feeds = one_node("MultiHeadAttention", *inputs, num_heads=HEADS, outputs=(0, 1, 2, 3))
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT  # ONNX Runtime cannot infer it.
    assert_matches_peer(model, feeds, atol=1e-5)


def test_packed_projections():
    parts = floats(3, BATCH, LENGTH, HIDDEN)
    packed = parts.reshape(3, BATCH, LENGTH, HEADS, SIZE).transpose(1, 2, 3, 0, 4)
    expected = run_peer("MultiHeadAttention", *parts, BIAS, num_heads=HEADS)
    for inputs in ([packed, None], [parts[0], packed[:, :, :, 1:]]):
        assert_same(run("MultiHeadAttention", *inputs, None, BIAS, num_heads=HEADS), expected, atol=1e-5)


def test_beams_read_each_others_past():
    new, buffers = floats(3, 4, 1, HIDDEN), floats(2, 4, HEADS, 6, SIZE)
    beams = integers(2, 2, 6, low=0, high=1, dtype=np.int32)
    check(
        "MultiHeadAttention", *new, None, None, None, *buffers, np.int32([3]), beams, num_heads=HEADS, outputs=(0, 1, 2)
    )


def dense_longformer(x, weight, bias, mask, global_weight, global_bias, is_global, window):
    def attention(weight, bias, visible):
        q, k, v = (x @ weight + bias).reshape(*x.shape[:2], 3, HEADS, SIZE).transpose(2, 0, 3, 1, 4)
        scores = q @ k.swapaxes(2, 3) / SIZE**0.5 + mask[:, None, None]
        return (softmax(np.where(visible, scores, -np.inf), 3) @ v).swapaxes(1, 2).reshape(x.shape)

    positions = np.arange(x.shape[1])
    near = abs(positions - positions[:, None]) <= window
    local = attention(weight, bias, near | (is_global[:, None, None] > 0))
    y = np.where(is_global[..., None], attention(global_weight, global_bias, True), local)
    return np.where(mask[..., None] < 0, 0, y)


def longformer_inputs(global_tokens):
    mask, is_global = np.zeros((2, 12), np.float32), np.zeros((2, 12), np.int32)
    mask[1, 9:] = -10000
    for entry, tokens in enumerate(global_tokens):
        is_global[entry, tokens] = 1
    weights, biases = floats(2, HIDDEN, 3 * HIDDEN) / 3, floats(2, 3 * HIDDEN)
    return floats(2, 12, HIDDEN), weights[0], biases[0], mask, weights[1], biases[1], is_global


@pytest.mark.parametrize("window", [1, 2, 6])
@pytest.mark.parametrize("global_tokens", [[], [[0, 1], [0, 1]], [[3, 7, 11], []], [[5], list(range(12))]])
def test_longformer_is_dense_masked_attention(window, global_tokens):
    inputs = longformer_inputs(global_tokens)
    actual = run("LongformerAttention", *inputs, num_heads=HEADS, window=window)
    assert_same(actual, [dense_longformer(*inputs, window)], atol=1e-5)


def test_longformer_with_separate_matrices():
    x, weight, bias, mask, global_weight, global_bias, is_global = inputs = longformer_inputs([[0, 4], [2]])
    weight, global_weight = (np.stack(np.split(w, 3, 1)) for w in (weight, global_weight))
    separate = x, weight, np.append(bias, global_bias[HIDDEN:]), mask, global_weight, global_bias[:HIDDEN], is_global
    actual = run("LongformerAttention", *separate, num_heads=HEADS, window=2)
    assert_same(actual, [dense_longformer(*inputs, 2)], atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 4), (2, 0)])
def test_empty_inputs(shape):
    x, weights, flags = floats(*shape, HIDDEN), (floats(HIDDEN, 3 * HIDDEN), BIAS), np.ones(shape, np.int32)
    assert run("Attention", x, *weights, flags, num_heads=HEADS, unidirectional=1)[0].shape == x.shape
    assert run("MultiHeadAttention", x, x, x, num_heads=HEADS)[0].shape == x.shape
    inputs = x, *weights, floats(*shape), *weights, flags
    assert run("LongformerAttention", *inputs, num_heads=HEADS, window=1)[0].shape == x.shape


@pytest.mark.parametrize(
    ("text", "op_type", "inputs", "attributes"),
    [
        ("weights has shape [6, 24], but needs [8, columns]", "Attention", [QUERY, WEIGHTS], {}),
        ("do not split into [8, 6, 10]", "Attention", [X, WEIGHTS], {"qkv_hidden_sizes": [8, 6, 10]}),
        ("multiple of 2 heads", "Attention", [X, floats(6, 9)], {}),
        ("mask has shape [4], but needs [3] or [6] or [11]", "Attention", [X, WEIGHTS, BIAS, flags(4)], {}),
        ("mask has shape [3, 4]", "Attention", [X, WEIGHTS, BIAS, flags(3, 4)], {}),
        ("past has shape [2, 3, 1, 2, 4]", "Attention", [X, WEIGHTS, BIAS, None, floats(2, 3, 1, 2, 4)], {}),
        ("needs the inputs past", "Attention", [X, WEIGHTS], {"past_present_share_buffer": 1}),
        (
            "6 positions cannot hold 2 past ones and 5 new",
            "Attention",
            [X, WEIGHTS, BIAS, None, floats(2, 3, 2, 6, 4), None, np.int32(2)],
            {"past_present_share_buffer": 1},
        ),
        ("key has shape [3, 5, 6]", "MultiHeadAttention", [QUERY, X, X], {}),
        ("only past_key", "MultiHeadAttention", [QUERY] * 3 + [None] * 3 + [floats(3, 2, 1, 4)], {}),
        ("attention_bias has shape [5, 5]", "MultiHeadAttention", [QUERY] * 3 + [None] * 2 + [floats(5, 5)], {}),
        ("multiple of twice the window, 4", "LongformerAttention", longformer_inputs([]), {"window": 4}),
    ],
)
def test_bad_inputs(text, op_type, inputs, attributes):
    check_refused(errors.InvalidArgument, text, op_type, *inputs, num_heads=HEADS, **attributes)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Attention", [X, WEIGHTS, BIAS, np.int32([5, 1, 3]), floats(2, BATCH, HEADS, 2, SIZE)], {"do_rotary": 1}),
        ("MultiHeadAttention", [QUERY, QUERY, QUERY, None, flags(BATCH, LENGTH)], {"unidirectional": 1}),
        ("LongformerAttention", longformer_inputs([[0], []]), {"window": 2}),
    ],
)
def test_narrow_floats_are_rounded_once(dtype, op_type, inputs, attributes):
    def converted(arrays, source, target):
        return [x.astype(target) if x is not None and x.dtype == source else x for x in arrays]

    narrow = converted(inputs, np.float32, dtype)
    (wide,) = run(op_type, *converted(narrow, dtype, np.float32), num_heads=HEADS, **attributes)
    assert_same(run(op_type, *narrow, num_heads=HEADS, **attributes), [wide.astype(dtype)], rtol=0, atol=0)
