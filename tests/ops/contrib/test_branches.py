"""Hyper-connections, Engram's hashes and packed embeddings, on seeded random cases against ONNX Runtime."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, check, check_refused, run, run_peer
from tests.ops.contrib.test_converted import codes, normal, pick, sizes
from tests.support import assert_same, floats


def streams(rng):
    """The streams in either layout, their shape by branch, and the attribute that tells the layout."""
    *leading, branches, hidden = shape = sizes(rng, rng.integers(2, 5))
    if rng.random() < 0.5:
        return normal(rng, *shape), shape, {}
    return normal(rng, *leading, branches * hidden), shape, {"num_branches": branches}


def rms_norm(rng):
    x, (*_, branches, hidden), options = streams(rng)
    scale = normal(rng, *pick(rng, [hidden], [branches, hidden], [branches * hidden]))
    return [x, pick(rng, None, scale, scale, scale.astype(np.float16))], {"epsilon": 0.01, **options}


def pre_mix(rng):
    x, shape, options = streams(rng)
    gates = normal(rng, *pick(rng, shape[:-1], [*shape[:-1], 1], shape, x.shape))
    return [x, gates], {"reduction_scale": rng.normal(), **options}


def post_mix(rng):
    x, shape, options = streams(rng)
    gates, mix = normal(rng, *pick(rng, shape[:-1], [*shape[:-1], 1], shape)), normal(rng, *shape[:-1], shape[-2])
    return [x, normal(rng, *shape[:-2], shape[-1]), gates, pick(rng, None, mix)], options


def scaled_silu(rng):
    return [normal(rng, *sizes(rng, 2)) * 4, pick(rng, None, normal(rng))], {"alpha": rng.normal()}


def ngram_hashes(rng):
    batch, length, longest, heads = *sizes(rng, 2, 1, 8), pick(rng, 2, 3, 5), pick(rng, 1, 3)
    dtype, count = pick(rng, np.int32, np.int64), (longest - 1) * heads
    ids, past = (rng.integers(0, 5, (batch, size), dtype) for size in (length, longest - 1))
    segments = (rng.random(ids.shape) < 0.3).cumsum(1, np.int32)
    optional = [pick(rng, None, x) for x in (past, rng.integers(0, 999, count, dtype), dtype(2), segments)]
    inputs = [ids, codes(rng, dtype, longest + pick(rng, 0, 1)), Weight(rng.integers(1, 999, count, dtype)), *optional]
    options = {"max_ngram_size": longest, "n_head_per_ngram": heads, "pad_id": 7, "reset_on_eos": pick(rng, 0, 1)}
    return inputs, {"outputs": (0, 1), **options}


DRAWS = {
    "BranchwiseRMSNorm": rms_norm,
    "HyperConnectionPreMix": pre_mix,
    "HyperConnectionPostMix": post_mix,
    "ScaledSiLU": scaled_silu,
    "NGramHashMapping": ngram_hashes,
}


@pytest.mark.parametrize("op_type", DRAWS)
def test_the_definition_agrees(op_type):
    for seed in range(24):
        inputs, options = DRAWS[op_type](np.random.default_rng(seed))
        assert_same(run(op_type, *inputs, **options), run_peer(op_type, *inputs, **options), 1e-4, 1e-5)


@pytest.mark.parametrize("op_type", ["HyperConnectionPostMix", "NGramHashMapping"])
def test_the_default_path_agrees(op_type):
    inputs, options = DRAWS[op_type](np.random.default_rng(0))
    check(op_type, *inputs, **options)


# The bytes that 256 values take, by `packed_type`.
ROW_BYTES = {0: 1024, 1: 512, 2: 144, 6: 176, 8: 272, 13: 176, 14: 210, 16: 66, 17: 74, 18: 98, 20: 144, 22: 82}
ROW_BYTES |= {23: 136, 30: 512, 42: 72}


@pytest.mark.parametrize("packed_type", ROW_BYTES)
def test_packed_rows_agree(packed_type):
    rng = np.random.default_rng(packed_type)
    table = codes(rng, np.uint8, 5, 2 * ROW_BYTES[packed_type]) & 0xBF  # Keeps every scale finite.
    inputs = Weight(table), rng.integers(-2, 7, (2, 6), pick(rng, np.int32, np.int64))
    options = {"K": 512, "packed_type": packed_type, "output_dtype": 1}
    assert_same(run("GatherPacked", *inputs, **options), run_peer("GatherPacked", *inputs, **options), 1e-5, 1e-5)


IDS, HASHES = np.int64([[1, 2]]), {"max_ngram_size": 2, "n_head_per_ngram": 1, "pad_id": 0}


@pytest.mark.parametrize(
    ("text", "op_type", "inputs", "options"),
    [
        ("into 4 branches", "BranchwiseRMSNorm", [floats(2, 6)], {"num_branches": 4}),
        ("pre_mix has shape [2, 4]", "HyperConnectionPreMix", [floats(2, 3, 4), floats(2, 4)], {}),
        ("positive numbers, not [0]", "NGramHashMapping", [IDS, IDS[0], np.int64([0])], HASHES),
        ("needs [rows, 18]", "GatherPacked", [np.zeros((3, 17), np.uint8), IDS], {"K": 32, "packed_type": 2}),
    ],
)
def test_bad_input_is_refused(text, op_type, inputs, options):
    check_refused(errors.InvalidArgument, text, op_type, *inputs, **options)
