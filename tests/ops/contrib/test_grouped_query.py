"""GroupQueryAttention and RotaryEmbedding."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import check, check_refused, run, run_peer
from tests.ops.one_node import integers
from tests.support import assert_same, floats

SIZE = 16
HEADS = {"num_heads": 4, "kv_num_heads": 2}
# The query's length, that of the past tensors, and each sequence's length after the call.
STEPS = {
    "prompt": (5, None, [5, 5]),
    "prompt after an empty past": (5, 0, [5, 5]),
    "prompt into a buffer": (5, 9, [5, 5]),
    "token": (1, 6, [7, 7]),
    "token into a buffer": (1, 9, [7, 3]),
    "second chunk": (3, 4, [7]),
}


def tables(pairs=SIZE // 2):
    angles = floats(20, pairs) * 3
    return np.cos(angles), np.sin(angles)


def step_inputs(length, stored, ends, *, packed=False):
    batch = len(ends)
    parts = [floats(batch, length, heads * SIZE, seed=seed) for seed, heads in enumerate([4, 2, 2])]
    past = [None, None] if stored is None else floats(2, batch, 2, stored, SIZE)
    projections = [np.concatenate(parts, 2), None, None] if packed else parts
    return [*projections, *past, np.int32(ends) - 1, np.int32(max(ends))]


def check_step(*inputs, outputs=(0, 1, 2), **attributes):
    check("GroupQueryAttention", *inputs, outputs=outputs, **HEADS, **attributes)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "attributes", [{}, {"local_window_size": 2}, {"softcap": 1.5, "scale": 0.4}, {"smooth_softmax": 1}, {"causal": 0}]
)
def test_steps(step, packed, attributes):
    check_step(*step_inputs(*STEPS[step], packed=packed), **attributes)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("packed", "interleaved"), [(False, 0), (True, 1)])
def test_rotary(step, packed, interleaved):
    check_step(*step_inputs(*STEPS[step], packed=packed), *tables(), do_rotary=1, rotary_interleaved=interleaved)


@pytest.mark.parametrize("step", ["prompt", "token into a buffer", "second chunk"])
def test_positions_bias_and_sink(step):
    length, _, ends = STEPS[step]
    positions, bias = np.arange(length) + np.full((len(ends), 1), 3), floats(1, 4, length, max(ends))
    check_step(*step_inputs(*STEPS[step]), *tables(), positions, bias, floats(4), do_rotary=1, softcap=2.0)


@pytest.mark.parametrize("step", ["prompt", "token"])
@pytest.mark.parametrize("qk_output", [1, 2])
def test_scores_as_an_output(step, qk_output):
    check_step(*step_inputs(*STEPS[step]), outputs=(0, 1, 2, 3), qk_output=qk_output)


@pytest.mark.parametrize("step", [(1, 7, [7, 7]), (3, 3, [3]), (3, 7, [7])])
def test_cache_that_another_layer_filled(step):
    query, key, value, *others = step_inputs(*step)
    check_step(query, key[:, :0], value[:, :0], *others, *tables(), do_rotary=1)


def test_padded_prompt():
    inputs, options = step_inputs(5, None, [5, 2]), {"outputs": (0, 1, 2), "local_window_size": 2, **HEADS}
    (y, *presents), (peers, *expected) = (f("GroupQueryAttention", *inputs, **options) for f in (run, run_peer))
    assert_same([y[0], y[1, :2], *presents], [peers[0], peers[1, :2], *expected], atol=1e-5)
    assert np.isfinite(y).all()


def test_padded_chunk_gives_what_the_bare_one_does():
    inputs, options = step_inputs(5, 12, [7]), {"outputs": (0, 1, 2), "do_rotary": 1, **HEADS}
    y, key, _ = run("GroupQueryAttention", *inputs, *tables(), *[None] * 7, np.int32([3]), **options)
    bare = run_peer("GroupQueryAttention", *[x[:, :3] for x in inputs[:3]], *inputs[3:], *tables(), **options)
    assert_same([y[:, :3], key[:, :, :7]], [bare[0], bare[1][:, :, :7]], atol=1e-5)


def test_heads_are_normalised_before_they_turn():
    inputs, weights = step_inputs(*STEPS["token"]), floats(2, SIZE)
    options = {"outputs": (0, 1, 2), "do_rotary": 1, **HEADS}

    def normalised(x, weight):
        heads = x.reshape(2, 1, -1, SIZE)
        return (heads / np.sqrt((heads**2).mean(3, keepdims=True) + 1e-6) * weight).reshape(x.shape)

    expected = run_peer("GroupQueryAttention", *map(normalised, inputs, weights), *inputs[2:], *tables(), **options)
    assert_same(run("GroupQueryAttention", *inputs, *tables(), *[None] * 5, *weights, **options), expected, atol=1e-5)


def test_float16():
    inputs = [x.astype(np.float16) if x.dtype == np.float32 else x for x in [*step_inputs(*STEPS["token"]), *tables()]]
    check_step(*inputs, do_rotary=1, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("shape", [(2, 3, 2 * SIZE), (2, 2, 3, SIZE)])
@pytest.mark.parametrize("positions", [np.int64([4]), integers(2, 3, low=0, high=19)])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("attributes", [{}, {"num_heads": 2, "rotary_embedding_dim": 6}])
def test_rotary_embedding(shape, positions, interleaved, attributes):
    pairs = attributes.get("rotary_embedding_dim", SIZE) // 2
    check("RotaryEmbedding", floats(*shape), positions, *tables(pairs), interleaved=interleaved, **attributes)


@pytest.mark.parametrize(
    ("text", "inputs", "attributes"),
    [
        ("seqlens_k 8 does not fit", step_inputs(1, 6, [9]), {}),
        ("seqlens_k -1 does not fit", step_inputs(1, 6, [7, 0]), {}),
        ("less than the query's length 5", step_inputs(5, None, [3]), {}),
        ("not a multiple of kv_num_heads 3", step_inputs(1, 6, [7]), {"kv_num_heads": 3}),
        ("needs the inputs cos_cache", step_inputs(1, 6, [7]), {"do_rotary": 1}),
        ("position 20 is outside", [*step_inputs(1, 20, [21]), *tables()], {"do_rotary": 1}),
    ],
)
def test_bad_inputs(text, inputs, attributes):
    check_refused(errors.InvalidArgument, text, "GroupQueryAttention", *inputs, **HEADS | attributes)
