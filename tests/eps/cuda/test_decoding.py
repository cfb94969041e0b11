"""GroupQueryAttention with its lengths on the GPU, and the caches of decoders."""

import numpy as np
import pytest

from arrayort import OrtValue
from arrayort.errors import InvalidArgument
from tests.eps.cuda.kernels.harness import Comparison, assert_same_refusal, assert_tuned, one_node
from tests.eps.cuda.sessions import on_gpu
from tests.eps.cuda.stand_in.kernels import in_mode
from tests.ops.contrib.harness import DOMAIN, with_contrib
from tests.support import assert_same, build, floats, node, session

HEADS = {"num_heads": 4, "kv_num_heads": 2}


def grouped(
    length, stored, ends, total, *, size=8, dtype=np.float32, packed=False, angles=None, norms=False, **attributes
):
    batch = len(ends)
    new = [floats(batch, length, heads * size, seed=seed, dtype=dtype) for seed, heads in enumerate((4, 2, 2))]
    pasts = [None if stored is None else floats(batch, 2, stored, size, seed=seed, dtype=dtype) for seed in (3, 4)]
    tables = [angles and floats(*angles, seed=seed, dtype=dtype) for seed in (5, 6)]
    inputs = (
        *([np.concatenate(new, 2), None, None] if packed else new),
        *pasts,
        np.int32(ends) - 1,
        np.int32(total),
        *tables,
    )
    weights = [*[None] * 5, floats(size, dtype=dtype), floats(size, seed=1, dtype=dtype)] if norms else []
    attributes |= HEADS | {"do_rotary": int(bool(angles))}
    return one_node("GroupQueryAttention", *inputs, *weights, outputs=3, domain=DOMAIN, **attributes)


CASES = {
    "a token in a buffer": ((1, 90, [70, 3], 70), {"angles": (90, 4), "packed": True}),
    "a token, growing": ((1, 4, [5], 5), {"angles": (9, 2), "rotary_interleaved": 1, "softcap": 2.0}),
    "a token in a window": ((1, 50, [45], 45), {"local_window_size": 7, "dtype": np.float16}),
    "a padded prompt": ((70, None, [70, 9], 70), {"angles": (70, 4), "dtype": np.float16}),
    "a prompt in a window": ((70, 80, [70], 70), {"local_window_size": 3, "scale": 0.2}),
    "more tokens": ((3, 9, [8, 4], 8), {"norms": True, "angles": (9, 4)}),
    "not causal": ((3, 9, [8, 4], 8), {"causal": 0}),
    "deep heads": ((3, 4, [7], 7), {"size": 160}),
}


@pytest.mark.parametrize("name", CASES)
def test_grouped_query_attention(name, cupy):
    sizes, options = CASES[name]
    nodes, feeds = grouped(*sizes, **options)
    assert_tuned(cupy, nodes, feeds, constants=["x6"], finite=feeds)


def test_the_rest_of_a_buffer_is_never_read(cupy):
    for length in (1, 3):
        nodes, feeds = grouped(length, 40, [6], 6)
        feeds["x3"][:, :, 6:] = feeds["x4"][:, :, 6:] = np.nan
        Comparison(nodes, feeds).check(cupy, feeds)


@pytest.mark.parametrize(("ends", "angles"), [([11], None), ([0], None), ([-(2**31) + 1], None), ([7], (6, 4))])
def test_lengths_that_do_not_fit_are_refused(ends, angles, cupy):
    assert_same_refusal(*grouped(1, 10, ends, 7, angles=angles))


@pytest.mark.parametrize("queries", [1, 3])
def test_multi_head_attention_in_16_bits_with_a_cache(queries, cupy):
    new = [floats(2, queries, 16, seed=seed, dtype=np.float16) for seed in range(3)]
    pasts = [floats(2, 2, 5, 8, seed=seed, dtype=np.float16) for seed in range(2)]
    inputs = *new, floats(48, dtype=np.float16), None, None, *pasts
    nodes, feeds = one_node("MultiHeadAttention", *inputs, outputs=3, domain=DOMAIN, num_heads=2, unidirectional=1)
    assert_tuned(cupy, nodes, feeds, finite=feeds, kernel="attention")


def token(length, seed, size=8):
    return {"qkv": floats(1, 1, 8 * size, seed=seed), "mask": np.ones((1, length), np.int32)}


def decoder(size=8):
    """As model builders write it: the lengths come from the mask."""
    nodes = [
        node("ReduceSum", ["mask", "axis"], ["ends"], keepdims=0),
        node("Sub", ["ends", "one"], ["last"]),
        node("Shape", ["mask"], ["length"], start=1),
        node("Cast", ["length"], ["total"], to=6),
        node(
            "GroupQueryAttention",
            ["qkv", "", "", "k", "v", "last", "total"],
            ["y", "new_k", "new_v"],
            domain=DOMAIN,
            **HEADS,
        ),
    ]
    feeds = token(1, 0, size) | dict.fromkeys("kv", floats(1, 2, 0, size))
    return with_contrib(build(nodes, feeds, {"axis": np.int64([1]), "one": np.int32(1)}))


def bound(ours, caches):
    binding = ours.io_binding()
    binding.bind_output("y")
    for name, cache in caches.items():
        binding.bind_input(name, "cuda", 0, np.float32, cache.shape, cache.data.ptr)
        binding.bind_output(f"new_{name}", "cuda", 0, np.float32, cache.shape, cache.data.ptr)
    return binding


@pytest.mark.parametrize("options", [{}, {"enable_cuda_graph": 1}, {"tuned": 0}], ids=str)
def test_a_bound_cache_is_extended(options, cupy):
    ours, plain = on_gpu(decoder(), **options), session(decoder(), native=False)
    caches, pasts = (
        {name: cupy.zeros((1, 2, 6, 8), np.float32) for name in "kv"},
        dict.fromkeys("kv", floats(1, 2, 0, 8)),
    )
    binding = bound(ours, caches)
    for length in range(1, 5):
        for name, feed in token(length, length).items():
            binding.bind_cpu_input(name, feed)
        y, pasts["k"], pasts["v"] = plain.run(None, token(length, length) | pasts)
        for _ in range(3):
            ours.run_with_iobinding(binding)
            assert_same([binding.get_outputs()[0].numpy()], [y], atol=1e-5)
            assert_same([caches[name].get()[:, :, :length] for name in "kv"], list(pasts.values()))


def test_a_past_that_is_bound_anew_is_no_longer_written(cupy):
    ours, caches = on_gpu(decoder()), {name: cupy.zeros((1, 2, 6, 8), np.float32) for name in "kv"}
    binding, other = bound(ours, caches), cupy.asarray(past := floats(1, 2, 6, 8))
    for name, feed in token(3, 0).items():
        binding.bind_cpu_input(name, feed)
    ours.run_with_iobinding(binding)
    binding.bind_input("k", "cuda", 0, np.float32, other.shape, other.data.ptr)
    ours.run_with_iobinding(binding)
    assert_same([other.get(), caches["k"].get()[:, :, :2]], [past, past[:, :, :2]])


def test_a_step_copies_no_cache_and_waits_only_at_its_end(stand_in):
    ours = on_gpu(decoder())
    caches = {name: stand_in.zeros((1, 2, 6, 8), np.float32) for name in "kv"}
    binding = bound(ours, caches)
    for name, feed in token(3, 0).items():
        binding.bind_cpu_input(name, feed)
    stand_in.counts.clear()
    ours.run_with_iobinding(binding)
    # The lengths, the new row, the parts of the keys and their joining. The result and the flag come back.
    assert (stand_in.counts["launches"], stand_in.counts["copies"], stand_in.counts["downloads"]) == (4, 0, 2)


def test_a_length_beyond_a_bound_cache_leaves_it_as_it_was(cupy):
    ours, caches = on_gpu(decoder()), {name: cupy.zeros((1, 2, 6, 8), np.float32) for name in "kv"}
    binding = bound(ours, caches)
    for name, feed in (token(3, 0) | {"mask": np.int32([[1, 1, 9]])}).items():
        binding.bind_cpu_input(name, feed)
    with pytest.raises(RuntimeError, match="seqlens_k 10 does not fit") as refusal:
        ours.run_with_iobinding(binding)
    assert isinstance(refusal.value.__cause__, InvalidArgument)
    assert not any(cache.get().any() for cache in caches.values())


@pytest.mark.parametrize("options", [{}, {"tuned": 0}], ids=str)
def test_a_growing_cache_holds_little_more_than_it_needs(options, stand_in, pools):
    """Each step's blocks are a little larger than any before."""
    size, compiles = 512, set()
    ours = on_gpu(decoder(size), **options)
    caches = {name: OrtValue.ortvalue_from_numpy(floats(1, 2, 100, size), "cuda", 0) for name in "kv"}
    with in_mode(runs_kernels=False):
        for length in range(101, 250):
            feeds = {name: OrtValue.ortvalue_from_numpy(x) for name, x in token(length, 0, size).items()}
            _, caches["k"], caches["v"] = ours.run_with_ort_values(None, feeds | caches)
            compiles.add(stand_in.counts["compiles"])
            # A step has the pasts, the presents, and the copies of those that the caller gets.
            assert pools[0].total_bytes() < 5 * sum(cache.tensor_size_in_bytes() for cache in caches.values())
    assert len(compiles) == 1
