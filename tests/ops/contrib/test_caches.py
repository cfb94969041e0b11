"""GroupQueryAttention's quantised and sliding caches, and SparseAttention."""

import numpy as np
import onnxruntime
import pytest

from arrayort import errors
from tests.ops.contrib.harness import agree, check, check_refused, one_node, run, run_peer
from tests.ops.contrib.test_grouped_query import HEADS, SIZE, STEPS, step_inputs, tables
from tests.support import assert_same, floats, peer, session

ALL = {"outputs": (0, 1, 2), **HEADS}


def quantised(rng, shape, bits, quant_type):
    """Both caches, both scales, and the attributes."""
    pasts = rng.integers(0, 256, (2, *shape[:3], SIZE * bits // 8), np.uint8)
    scales = rng.uniform(3, 6, (2, 1) if quant_type == "PER_TENSOR" else (2, 1, 2, 1, SIZE)) / 2**bits
    attributes = {"k_quant_type": quant_type, "v_quant_type": quant_type, "kv_cache_bit_width": bits}
    return pasts.view(np.int8 if bits == 8 else np.uint8), scales.astype(np.float32), attributes


@pytest.mark.parametrize("step", [name for name, (_, stored, _) in STEPS.items() if stored is not None])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("quant_type", ["PER_TENSOR", "PER_CHANNEL"])
def test_quantised_cache(step, bits, quant_type):
    inputs = step_inputs(*STEPS[step])
    inputs[3:5], scales, attributes = quantised(np.random.default_rng(0), inputs[3].shape, bits, quant_type)
    compare = check if (step, quant_type) == ("token", "PER_CHANNEL") else agree
    compare("GroupQueryAttention", *inputs, *tables(), None, None, None, *scales, do_rotary=1, **attributes, **ALL)


@pytest.mark.parametrize("seed", range(16))
def test_sliding_cache(seed):
    """A text is fed in steps of several lengths. Rows past the resident ones are unspecified."""
    rng = np.random.default_rng(seed)
    window = int(rng.integers(1, 5))
    capacity, total = window + int(rng.integers(3)), 0
    pasts, scales, attributes = np.zeros((2, 1, 2, capacity, SIZE), np.float32), [], {}
    if seed % 4 == 3:
        pasts, scales, attributes = quantised(rng, pasts.shape[1:], 8, "PER_TENSOR")
    attributes |= {"sliding_window_cache": 1, "local_window_size": window, "do_rotary": 1, **ALL}
    for length in rng.choice([1, 1, 2, 5], 4).tolist():
        total += length
        bias = floats(1, 4, length, total) if seed % 2 == 0 else None
        inputs = [*step_inputs(length, None, [total]), *tables(), None, bias, None, *scales]
        inputs[3:5] = pasts
        (y, *pasts), (peers, *expected) = (f("GroupQueryAttention", *inputs, **attributes) for f in (run, run_peer))
        stride = capacity - window + 1
        resident = total - stride * -(-max(total - capacity, 0) // stride)
        assert [x.shape for x in pasts] == [x.shape for x in expected]
        ours, theirs = ([x[:, :, :resident] for x in side] for side in (pasts, expected))
        assert_same([y, *ours], [peers, *theirs], 1e-4, 1e-5)


def test_sliding_cache_of_a_ragged_batch():
    inputs = [*step_inputs(1, 4, [4, 9, 17]), *tables(), None, floats(3, 1, 1, 17)]
    check("GroupQueryAttention", *inputs, sliding_window_cache=1, local_window_size=4, do_rotary=1, **ALL)


@pytest.mark.parametrize(
    ("text", "attributes"),
    [
        ("the cache's capacity 6", {"sliding_window_cache": 1, "local_window_size": 7}),
        ("the past is float32", {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}),
        ("both caches or neither", {"k_quant_type": "PER_TENSOR"}),
    ],
)
def test_bad_caches(text, attributes):
    check_refused(errors.InvalidArgument, text, "GroupQueryAttention", *step_inputs(1, 6, [7]), **HEADS, **attributes)


def block_layouts(rng, count, blocks):
    masks = np.tril(rng.random((count, blocks, blocks)) < 0.5) | np.eye(blocks, dtype=bool)
    columns = np.full((count, masks.sum((1, 2)).max()), -1, np.int32)
    for listed, mask in zip(columns, masks, strict=True):
        listed[: mask.sum()] = mask.nonzero()[1]
    return np.pad(masks.sum(2).cumsum(1), [(0, 0), (1, 0)]).astype(np.int32), columns


def run_with_shared_caches(model, feeds):
    """ONNX Runtime runs SparseAttention only so."""
    theirs = peer(model)
    binding = theirs.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    theirs.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("seed", range(12))
def test_sparse_attention(seed):
    rng = np.random.default_rng(seed)
    length, ends = [(1, [50, 50]), (55, [55, 55]), (1, [64])][seed % 3]
    *inputs, last_positions, total = step_inputs(length, 64, ends, packed=bool(rng.integers(2)))
    for past in inputs[3:]:
        past[:, :, ends[0] - length :] = 0
    layouts, rotary = block_layouts(rng, int(rng.choice([1, 2, 4])), 4), floats(2, 64, SIZE // 2)
    attributes = {"sparse_block_size": 16, "do_rotary": seed % 2, "rotary_interleaved": int(rng.integers(2))}
    model, feeds = one_node(
        "SparseAttention", *inputs, *layouts, total, last_positions + 1, *rotary, **attributes, **ALL
    )
    assert_same(session(model, native=seed == 0).run(None, feeds), run_with_shared_caches(model, feeds), 1e-4, 1e-5)


def test_block_outside_the_layout():
    *inputs, last_positions, total = step_inputs(1, 16, [3])
    inputs += [np.int32([[0, 1]]), np.int32([[1]]), total, last_positions + 1]
    check_refused(errors.InvalidArgument, "column index 1", "SparseAttention", *inputs, sparse_block_size=16, **ALL)
