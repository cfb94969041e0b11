"""What decoders need: packed weights, rotary positions, and attention over a cache."""

import numpy as np
import pytest

from arrayort import errors
from tests.eps.cpu.harness import assert_native_matches, kernels_of, model_of
from tests.support import assert_same, floats, node, session

CONTRIB = {"domain": "com.microsoft"}


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(256, size=shape).astype(np.uint8)


def packed_product(depth, columns, bits=4, block_size=32, zero_points=False, bias=False):
    blocks = -(-depth // block_size)
    weights = {"b": random_bytes(columns, blocks, block_size * bits // 8), "s": floats(columns, blocks) / 2**bits}
    weights |= {"z": random_bytes(columns, -(-blocks * bits // 8))} if zero_points else {}
    weights |= {"bias": floats(columns)} if bias else {}
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    inputs = ["x", "b", "s", "z" * zero_points, "", "bias" * bias]
    return node("MatMulNBits", inputs, ["y"], **sizes, **CONTRIB), weights


@pytest.mark.parametrize(("bits", "zero_points"), [(4, False), (4, True), (8, False), (2, True)])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [((), 64, 1), ((2, 3), 41, 70), ((7,), 96, 16), ((5, 7), 41, 70), ((0,), 32, 5)]
)
def test_packed_products(bits, zero_points, rows, depth, columns):
    product, weights = packed_product(depth, columns, bits, 32, zero_points)
    assert_native_matches([product], {"x": floats(*rows, depth)}, weights, kernel="packed product")


@pytest.mark.parametrize("rows", [1, 301])
def test_a_packed_product_in_many_tasks_with_an_epilogue(rows, each_target):
    product, weights = packed_product(384, 333, block_size=128, zero_points=True, bias=True)
    nodes = [product, node("Add", ["y", "skip"], ["sum"])]
    assert_native_matches(nodes, {"x": floats(rows, 384), "skip": floats(rows, 333)}, weights, kernel="packed product")


def test_packed_weights_are_widened_exactly():
    product, weights = packed_product(64, 19, zero_points=True)
    feeds = {"x": np.eye(64, dtype=np.float32)}
    model = model_of([product], feeds, weights)
    assert_same(session(model).run(None, feeds), session(model, native=False).run(None, feeds), 0, 0)


def test_a_float16_product_stays_packed():
    product, weights = packed_product(64, 19)
    feeds = {"x": floats(3, 64, dtype=np.float16)}
    model = model_of([product], feeds, weights | {"s": weights["s"].astype(np.float16)})
    native = session(model)
    assert_same(native.run(None, feeds), session(model, native=False, optimize=False).run(None, feeds), 2e-3, 2e-3)
    assert "native packed product" in kernels_of(native)


def test_malformed_packed_weights_are_refused():
    product, weights = packed_product(64, 19)
    feeds = {"x": floats(3, 64)}
    with pytest.raises(errors.InvalidArgument, match="scales"):
        session(model_of([product], feeds, weights | {"s": weights["s"][1:]})).run(None, feeds)


def tables(pairs, *rows):
    angles = floats(*rows, pairs) * 3
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(("shape", "pairs"), [((2, 3, 5, 20), 10), ((2, 5, 60), 3), ((2, 3, 0, 20), 10)])
@pytest.mark.parametrize("form", ["positions", "angles", "contrib", "contrib from a start"])
def test_rotary(interleaved, shape, pairs, form):
    ids = np.arange(2 * shape[-2]).reshape(2, -1) * 7 % 12
    attributes = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": 2 * pairs}
    if form == "angles":
        feeds = tables(pairs, 1, shape[-2])
    elif form == "positions":
        feeds = tables(pairs, 12) | {"ids": ids}
    else:
        feeds, attributes = (
            {"ids": ids if form == "contrib" else np.int64([4])} | tables(pairs, 12),
            attributes | CONTRIB,
        )
    rotary = node("RotaryEmbedding", ["x", *feeds], ["y"], **attributes)
    assert_native_matches([rotary], {"x": floats(*shape)} | feeds, opset=23)


@pytest.mark.parametrize("position", [-1, 12])
def test_a_position_outside_the_tables_is_refused(position):
    feeds = {"x": floats(1, 1, 2, 8), "ids": np.int64([[0, position]])}
    native = session(
        model_of([node("RotaryEmbedding", ["x", "cos", "sin", "ids"], ["y"])], feeds, tables(4, 12), opset=23)
    )
    with pytest.raises(errors.InvalidArgument, match=rf"RotaryEmbedding.*position {position} is outside \[0, 12\)"):
        native.run(None, feeds)


@pytest.mark.parametrize(("keys", "depth", "features"), [(2, 3, 5), (37, 64, 104), (300, 21, 64), (0, 4, 4)])
def test_attention_for_one_query(keys, depth, features, each_target):
    nodes = [
        node("Transpose", ["k"], ["kt"], perm=[0, 1, 3, 2]),
        node("MatMul", ["q", "kt"], ["scores"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["p"]),
        node("IsNaN", ["p"], ["blind"]),
        node("Where", ["blind", "zero", "p"], ["guarded"]),
        node("MatMul", ["guarded", "v"], ["y"]),
    ]
    feeds = {"q": floats(2, 3, 1, depth), "k": floats(2, 1, keys, depth), "v": floats(2, 3, keys, features, seed=1)}
    assert_native_matches(nodes, feeds | {"mask": floats(2, 1, 1, keys)}, {"zero": np.float32(0)}, kernel="attention")


def grouped_query(extra=(), **attributes):
    inputs = ["q", "k", "v", "past_k", "past_v", "last", "total", *extra]
    heads = {"num_heads": 4, "kv_num_heads": 2}
    return node("GroupQueryAttention", inputs, ["y", "present_k", "present_v"], **heads, **attributes, **CONTRIB)


def step(length, stored, ends, size=12):
    batch = len(ends)
    feeds = {
        name: floats(batch, length, heads * size, seed=ord(name)) for name, heads in zip("qkv", (4, 2, 2), strict=True)
    }
    feeds |= dict(zip(("past_k", "past_v"), floats(2, batch, 2, stored, size), strict=True))
    return feeds, {"last": np.int32(ends) - 1, "total": np.int32(max(ends))}


@pytest.mark.parametrize(
    "sizes",
    [(5, 0, [5, 5]), (5, 9, [5, 3]), (1, 18, [19, 19]), (1, 20, [17, 17, 3]), (3, 4, [7]), (1, 0, [1])],
    ids=str,
)
@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 2, "softcap": 1.5, "scale": 0.4}, {"causal": 0}])
def test_grouped_query_attention(sizes, attributes):
    feeds, lengths = step(*sizes)
    attention = grouped_query(["cos", "sin"], do_rotary=1, **attributes)
    assert_native_matches([attention], feeds, lengths | tables(4, 20), kernel="attention")


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("bias_heads", [1, 4])
def test_grouped_query_attention_with_positions_and_a_bias(length, bias_heads):
    feeds, lengths = step(length, 6, [6 + length] * 2)
    feeds |= {"ids": np.arange(2 * length).reshape(2, length), "bias": floats(1, bias_heads, length, 11)}
    attention = grouped_query(["cos", "sin", "ids", "bias"], do_rotary=1, rotary_interleaved=1)
    assert_native_matches([attention], feeds, lengths | tables(6, 20), kernel="attention")


def test_grouped_query_attention_with_normalised_heads():
    feeds, lengths = step(3, 2, [5, 5])
    attention = grouped_query([""] * 7 + ["q_scale", "k_scale"], qk_norm_epsilon=0.5)
    scales = {"q_scale": floats(12), "k_scale": floats(12, seed=1)}
    assert_native_matches([attention], feeds, lengths | scales, kernel="attention")


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("form", ["growing", "buffer", "cross"])
@pytest.mark.parametrize("mask_rank", [0, 2, 3])
def test_multi_head_attention_with_a_cache(length, form, mask_rank):
    keys, feeds = {"growing": 6 + length, "buffer": 2 + length, "cross": 6}[form], {"q": floats(2, length, 24)}
    stored = floats(2, 2, 6, 12), floats(2, 2, 6, 5)
    if form == "cross":
        feeds["k"], feeds["v"] = stored
    else:
        feeds |= {
            "k": floats(2, length, 24, seed=1),
            "v": floats(2, length, 10),
            "past_k": stored[0],
            "past_v": stored[1],
        }
    weights = {"bias": floats(58)} | ({"used": np.int32([2])} if form == "buffer" else {})
    if mask_rank:
        flags = floats(2, *[length] * (mask_rank - 2), keys) > -0.5
        flags[..., :1] = True  # Else the scores of a row all lose their last digits to the penalty.
        weights["mask"], feeds["offsets"] = flags.astype(np.int32), floats(1, 2, length, keys)
    names = ["q", "k", "v", "bias", "mask", "offsets", "past_k", "past_v", "used"]
    inputs, outputs = [name * (name in feeds | weights) for name in names], ["y", "present_k", "present_v"]
    attention = node("MultiHeadAttention", inputs, outputs, num_heads=2, unidirectional=1, **CONTRIB)
    assert_native_matches([attention], feeds, weights, kernel="attention")


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_angles_of_any_size(function, each_target):
    any_bits = np.random.default_rng(0).integers(2**32, size=50_000, dtype=np.uint32).view(np.float32)
    near_zeros = np.arange(-9999, 9999) * np.pi / 2
    x = np.concatenate([any_bits, floats(9999) * 9, near_zeros, [-0.0, np.inf, np.nan]], dtype=np.float32)
    native = session(model_of([node(function.__name__.title(), ["x"], ["y"])], {"x": x}))
    assert kernels_of(native) == {"native elementwise"}
    with np.errstate(invalid="ignore"):
        expected = function(x.astype(np.float64)).astype(np.float32)
    (y,) = native.run(None, {"x": x})
    assert_same([y], [expected], 2.5e-7, 0)
    assert np.signbit(y[-3]) == np.signbit(expected[-3])


def test_a_buffer_of_one_shape_follows_its_lengths():
    feeds, lengths = step(1, 9, [3, 3])
    model = model_of([grouped_query()], feeds | lengths)
    native, oracle = session(model), session(model, native=False)
    for ends in ([3, 3], [4, 4], [9, 2], [3, 3]):
        given = feeds | {"last": np.int32(ends) - 1, "total": np.array(9, np.int32)}
        assert_same(native.run(None, given), oracle.run(None, given), 1e-4, 1e-5)
    with pytest.raises(errors.InvalidArgument, match="seqlens_k 9 does not fit"):
        native.run(None, given | {"last": np.int32([9, 0])})


def test_a_residual_and_its_rms_norm():
    norm = node("SkipSimplifiedLayerNormalization", ["x", "skip", "gamma", "bias"], ["y", "", "", "sum"], **CONTRIB)
    feeds = {"x": floats(2, 3, 20), "skip": floats(2, 3, 20, seed=1)}
    assert_native_matches([norm], feeds, {"gamma": floats(20), "bias": floats(20, seed=1)}, kernel="layer norm")
