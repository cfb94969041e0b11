import numpy as np
import pytest

from arrayort.ops import registry
from tests.eps.cuda.kernels.harness import Comparison, assert_same_refusal, assert_tuned, each_float, one_node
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


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "sizes",
    [((), 1, 1, 1, 1), ((2,), 1, 70, 40, 136), ((2, 2), 5, 7, 3, 9), ((2,), 17, 70, 32, 24), ((1, 2), 66, 9, 64, 64)],
    ids=str,
)
def test_sizes_round_the_tiles(cupy, dtype, sizes):
    assert_tuned(cupy, *attention(*sizes, dtype=dtype), kernel="attention")


@pytest.mark.parametrize(("dtype", "depth"), [(np.float32, 64), (np.float32, 80), (np.float16, 128), ("bfloat16", 80)])
def test_several_tiles_of_deep_heads(cupy, dtype, depth):
    comparison = Comparison(*attention((2,), 70, 67, depth, depth, dtype=dtype))
    comparison.check(cupy, comparison.feeds)
    assert comparison.kernels == {"attention"}


@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize(
    "attributes", [{}, {"fill": -9.0, "invert_keep": 1}, {"fill": -1e9}, {"nan_to_zero": 1}], ids=str
)
def test_masks(cupy, queries, attributes):
    mask = keep(2, 1, 5, 70)
    mask[0, 0, 1], mask[1, 0, 2, :66] = False, False  # A whole row, and all of the first tiles.
    masks = floats(2, 1, 70), mask if queries > 1 else mask[:, :, 1:2]
    assert_tuned(cupy, *attention((2, 2), queries, 70, 8, 8, *masks, **attributes))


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
    assert_tuned(cupy, *attention(*sizes))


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
    assert "attention" in comparison.kernels


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_tiles_that_a_causal_mask_hides_are_not_read(cupy, dtype):
    """A NaN among the last values would otherwise reach the first queries, through a weight of 0."""
    nodes, feeds = attention((), 70, 70, 8, 8, None, np.tri(70, dtype=bool), dtype=dtype)
    comparison = Comparison(nodes, feeds)
    comparison.check(cupy, feeds)
    (clean,) = comparison.run(cupy, feeds)
    feeds["x2"][-1] = np.nan
    np.testing.assert_array_equal(comparison.run(cupy, feeds)[0][:64], clean[:64])


def test_a_mask_that_does_not_fit_is_refused(cupy):
    assert_same_refusal(*attention((2,), 3, 4, 8, 8, floats(5)))


def rotary(x, pairs, *, positions=(2, 5), dtype=np.float32, highest=8, domain="", **attributes):
    tables = [floats(*((2, 5) if positions is None else (12,)), pairs, seed=seed, dtype=dtype) for seed in (1, 2)]
    ids = None if positions is None else np.random.default_rng(0).integers(highest - 7, highest, positions)
    inputs = (ids, *tables) if domain else (*tables, ids)
    return one_node("RotaryEmbedding", floats(*x, dtype=dtype), *inputs, domain=domain, **attributes)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(cupy, interleaved):
    model = rotary((2, 3, 5, 9), 3, dtype=np.float16, interleaved=interleaved, rotary_embedding_dim=6)
    assert_tuned(cupy, *model)


def test_no_tokens_to_turn(cupy):
    assert_tuned(cupy, *rotary((2, 3, 0, 8), 4, positions=(2, 0)))


@pytest.mark.parametrize("highest", [0, 20])
def test_a_position_out_of_range_is_refused(cupy, highest):
    assert_same_refusal(*rotary((1, 2, 1, 8), 4, positions=(1, 1), highest=highest))
