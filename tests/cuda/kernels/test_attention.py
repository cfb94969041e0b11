import numpy as np
import pytest

from arrayort.ops import registry
from tests.cuda.kernels.harness import Comparison, assert_same_refusal, assert_tuned, each_float, one_node
from tests.support import floats, node


@pytest.fixture(autouse=True)
def fused_operators_in_files(monkeypatch):
    """The loader refuses them, and no rewrite makes one with all of its options."""
    monkeypatch.setattr(registry, "FUSED_DOMAIN", None)


def attention(batch, queries, keys, depth, value_depth, *masks, dtype=np.float32, key_batch=None, **attributes):
    key_batch = batch if key_batch is None else key_batch
    shapes = (*batch, queries, depth), (*key_batch, depth, keys), (*key_batch, keys, value_depth)
    inputs = [floats(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]
    return one_node(
        "DotProductAttention", *inputs, *masks, domain="arrayort", scale=max(depth, 1) ** -0.5, **attributes
    )


def keep(*shape):
    return floats(*shape) > -0.5


@each_float
@pytest.mark.parametrize(
    "sizes", [((), 1, 1, 1, 1), ((2, 2), 5, 7, 3, 9), ((2,), 17, 70, 32, 24), ((1, 2), 66, 9, 64, 64)], ids=str
)
def test_sizes_round_the_tiles(cupy, dtype, sizes):
    assert_tuned(cupy, *attention(*sizes, dtype=dtype))


@each_float
@pytest.mark.parametrize("depth", [64, 80, 128])
def test_several_tiles_of_deep_heads(cupy, dtype, depth):
    comparison = Comparison(*attention((2,), 70, 67, depth, depth, dtype=dtype))
    comparison.check(cupy, comparison.feeds)
    assert not comparison.untuned


@each_float
@pytest.mark.parametrize(
    "attributes", [{}, {"fill": -9.0, "invert_keep": 1}, {"fill": -1e9}, {"nan_to_zero": 1}], ids=str
)
def test_masks(cupy, dtype, attributes):
    mask = keep(2, 1, 5, 70)
    mask[0, 0, 1], mask[1, 0, 2, :66] = False, False  # A whole row, and all of the first tiles.
    assert_tuned(cupy, *attention((2, 2), 5, 70, 8, 8, floats(2, 1, 70, dtype=dtype), mask, dtype=dtype, **attributes))


def test_the_least_float_as_a_bias_leaves_a_masked_row_uniform(cupy):
    bias = np.where(np.arange(40) < np.array([[0], [3], [39]]), 0, np.finfo(np.float32).min).astype(np.float32)
    assert_tuned(cupy, *attention((2,), 3, 40, 8, 8, bias))


def test_query_heads_share_their_keys(cupy):
    assert_tuned(cupy, *attention((2, 2, 3), 4, 6, 8, 8, key_batch=(2, 2, 1)))


def test_masks_enlarge_the_batch_and_the_queries(cupy):
    assert_tuned(cupy, *attention((), 1, 6, 8, 8, floats(3, 1, 6), keep(4, 1)))


@pytest.mark.parametrize(
    "sizes", [((0,), 2, 2, 8, 8), ((1,), 2, 0, 8, 8), ((1,), 2, 2, 0, 8), ((), 2, 3, 136, 8)], ids=str
)
def test_empty_and_very_deep_heads_go_to_the_definition(cupy, sizes):
    assert_tuned(cupy, *attention(*sizes), handed_over=True)


@each_float
@pytest.mark.parametrize("is_spelt_out", [False, True])
def test_the_optimiser_brings_every_float_to_the_kernel(cupy, dtype, is_spelt_out):
    feeds = {name: floats(2, 2, 6, 8, seed=seed, dtype=dtype) for seed, name in enumerate("qkv")}
    feeds |= {"mask": floats(6, 6, dtype=dtype), "root": np.array(3, dtype)}
    nodes = [node("Attention", ["q", "k", "v", "mask"], ["y"], is_causal=1, scale=0.3)]
    if is_spelt_out:
        nodes = [
            node("Transpose", ["k"], ["key_t"], perm=(0, 1, 3, 2)),
            node("MatMul", ["q", "key_t"], ["products"]),
            node("Div", ["products", "root"], ["scores"]),
            node("Add", ["scores", "mask"], ["masked"]),
            node("Softmax", ["masked"], ["weights"]),
            node("MatMul", ["weights", "v"], ["y"]),
        ]
    comparison = Comparison(nodes, feeds, constants=["root"], optimize=True)
    comparison.check(cupy, comparison.feeds)
    assert "attention kernel" in comparison.kernels


@pytest.mark.parametrize("past", [None, [0], [4]], ids=str)
@pytest.mark.parametrize(
    "window",
    [{"is_causal": 1}, {"left_window_size": 0}, {"left_window_size": 2, "right_window_size": 1}],
    ids=str,
)
@pytest.mark.parametrize(("queries", "keys"), [(30, 21), (1, 5), (2, 0)])
def test_causal_and_sliding_masks(cupy, queries, keys, window, past):
    inputs = np.int64([2, 4, queries, 8]), np.int64([2, 2, keys, 8]), None, None, past and np.int64(past)
    nodes, feeds = one_node("AttentionBias", *inputs, domain="arrayort", **window)
    assert_tuned(cupy, nodes, feeds, tolerance=0)


def test_a_mask_that_does_not_fit_is_refused(cupy):
    assert_same_refusal(*attention((2,), 3, 4, 8, 8, floats(5)))


def rotary(x, pairs, *, positions=(2, 5), dtype=np.float32, highest=8, domain="", **attributes):
    tables = [floats(*((2, 5) if positions is None else (12,)), pairs, seed=seed, dtype=dtype) for seed in (1, 2)]
    ids = None if positions is None else np.random.default_rng(0).integers(highest - 7, highest, positions)
    inputs = (ids, *tables) if domain else (*tables, ids)
    return one_node("RotaryEmbedding", floats(*x, dtype=dtype), *inputs, domain=domain, **attributes)


@each_float
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("x", "pairs", "options"),
    [
        ((2, 3, 5, 32), 16, {}),
        ((2, 5, 96), 8, {"num_heads": 2, "rotary_embedding_dim": 16, "positions": None}),
        ((2, 3, 5, 9), 3, {"rotary_embedding_dim": 6, "positions": (1, 5)}),
        ((2, 5, 32), 8, {"domain": "com.microsoft", "positions": (1,)}),
        ((2, 2, 5, 8), 4, {"domain": "com.microsoft", "rotary_embedding_dim": 4}),
    ],
    ids=str,
)
def test_rotary_embedding(cupy, dtype, interleaved, x, pairs, options):
    assert_tuned(cupy, *rotary(x, pairs, dtype=dtype, interleaved=interleaved, **options))


def test_no_tokens_to_turn(cupy):
    assert_tuned(cupy, *rotary((2, 3, 0, 8), 4, positions=(2, 0)), handed_over=True)


@pytest.mark.parametrize("highest", [0, 20])
def test_a_position_out_of_range_is_refused(cupy, highest):
    assert_same_refusal(*rotary((1, 2, 1, 8), 4, positions=(1, 1), highest=highest))
