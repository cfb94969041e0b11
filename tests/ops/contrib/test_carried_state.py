"""Linear attention, causal convolutions, and the gated and rotary operators beside them."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import agree, check, check_refused, run, run_peer
from tests.support import assert_same, floats

RULES = ["linear", "gated", "delta", "gated_delta"]
BOTH = {"outputs": (0, 1)}


def unit(*shape, seed=0):
    x = floats(*shape, seed=seed)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def linear_inputs(seed, length, query_heads=4, key_heads=2, heads=2):
    rng, rule = np.random.default_rng(seed), RULES[seed % 4]
    query, key = floats(2, length, query_heads * 8), unit(2, length, key_heads, 8).reshape(2, length, -1)
    decay = -(np.abs(floats(2, length, heads * rng.choice([1, 8]))) ** 3) if "gated" in rule else None
    beta = rng.random((2, length, rng.choice([1, heads])), np.float32) if "delta" in rule else None
    inputs = [query, key, floats(2, length, heads * 6), floats(2, heads, 8, 6) if seed % 3 else None, decay, beta]
    return inputs, BOTH | {"q_num_heads": query_heads, "kv_num_heads": heads, "update_rule": rule}


@pytest.mark.parametrize("seed", range(32))
def test_linear_attention(seed):
    rng = np.random.default_rng([seed, 1])
    heads = [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4), (4, 1, 2)][rng.integers(5)]
    inputs, options = linear_inputs(seed, int(rng.choice([1, 2, 7, 65, 150])), *heads)
    agree("LinearAttention", *inputs, scale=float(rng.choice([0, 0.3])), **options)


@pytest.mark.parametrize("length", [1, 4])
def test_compiled_linear_attention(length):
    inputs, options = linear_inputs(7, length)
    check("LinearAttention", *inputs, **options)


def test_repeated_keys_and_a_state_that_is_wiped():
    key, decay = np.tile(unit(8), (1, 64, 1)), np.zeros((1, 64, 1), np.float32)
    decay[0, 40] = -np.inf
    inputs = floats(1, 64, 8), key, floats(1, 64, 6), None, decay, np.ones_like(decay)
    agree("LinearAttention", *inputs, q_num_heads=1, kv_num_heads=1, **BOTH)


@pytest.mark.parametrize("length", [2, 6])
def test_windows_hold_the_state_after_each_of_the_last_tokens(length):
    (query, key, value, _, decay, beta), linear = linear_inputs(3, length)
    x, weight = floats(2, length, 4), floats(4, 1, 3)
    for op_type, first, options in [
        (
            "LinearAttention",
            lambda n: [query[:, :n], key[:, :n], value[:, :n], None, decay[:, :n], beta[:, :n]],
            linear,
        ),
        ("CausalConvWithState", lambda n: [x[:, :n], weight], BOTH | {"channels_last": 1}),
    ]:
        steps = [run_peer(op_type, *first(count), **options) for count in range(1, length + 1)]
        states = np.stack([0 * steps[0][1], *(state for _, state in steps)][-3:])
        assert_same(run(op_type, *first(length), state_window=3, **options), [steps[-1][0], states], atol=1e-5)


@pytest.mark.parametrize("seed", range(32))
def test_gated_delta_net(seed):
    rng, rule = np.random.default_rng(seed), RULES[seed % 4]
    offsets, leading = [(None, (2, 5)), (None, (2,)), (np.int32([0, 3, 70]), (70,))][rng.integers(3)]
    heads, widths, normalizes = int(rng.choice([2, 4])), [(), (8,)][rng.integers(2)], int(rng.integers(2))
    parts = [floats(*leading, 2, 8), unit(*leading, 2, 8) * (1e-3 if normalizes else 1), floats(*leading, heads, 6)]
    if rng.integers(2):
        parts = [np.concatenate([x.reshape(*leading, -1) for x in parts], -1), None, None]
    gate = str(rng.choice(["none", "softplus", "sigmoid"])) if "gated" in rule else "none"
    decay = -np.abs(floats(*leading, heads, *widths)) if "gated" in rule else None
    beta = rng.random((*leading, heads), np.float32) if "delta" in rule else None
    gating = [None, None] if gate == "none" else [floats(heads), floats(heads, *widths, seed=1)]
    attributes = {"update_rule": rule, "gate_activation": gate, "qk_l2_norm": normalizes}
    attributes["beta_activation"] = "sigmoid" if beta is not None and rng.integers(2) else "none"
    agree("GatedDeltaNet", *parts, offsets, decay, beta, floats(2, heads, 6, 8), *gating, **attributes, **BOTH)


@pytest.mark.parametrize("active", [0, 1])
def test_gated_delta_net_captures_its_first_steps(active):
    parts = floats(7, 2, 8), unit(7, 2, 8), floats(7, 4, 6), np.int32([0, 3, 7])
    inputs = *parts, -np.abs(floats(7, 4)), np.abs(floats(7, 4)) / 3, None, None, None, np.int32([2, 5])
    agree("GatedDeltaNet", *inputs, np.int32([active]), state_update_capacity=2, outputs=(0, 1, 2))


@pytest.mark.parametrize("seed", range(16))
def test_causal_convolution(seed):
    rng = np.random.default_rng(seed)
    length, taps, dilation = rng.integers(1, [7, 5, 3]).tolist()
    history = (taps - 1) * dilation
    x, past = (floats(2, n, 2, 3) if seed % 2 else floats(2, 6, n) for n in (length, history))
    bias, past = (given if rng.integers(2) else None for given in (floats(6), past))
    attributes = {"dilation": dilation, "channels_last": seed % 2, "activation": ["none", "silu", "swish"][seed % 3]}
    (check if seed == 4 else agree)("CausalConvWithState", x, floats(6, 1, taps), bias, past, **attributes, **BOTH)


@pytest.mark.parametrize("seed", range(8))
def test_packed_causal_convolution(seed):
    rng = np.random.default_rng(seed)
    offsets, (taps, dilation) = np.int32([0, *rng.integers(1, 6, 3).cumsum()]), rng.integers(1, [5, 3]).tolist()
    inputs = floats(offsets[-1], 6), floats(6, 1, taps), offsets, floats(6), floats(3, 6, (taps - 1) * dilation)
    counts, capacity = (np.int32([-1, 2, 9]), 3) if seed % 2 else (None, 0)
    attributes = {"dilation": dilation, "activation": "silu", "state_update_capacity": capacity}
    agree("VarlenCausalConvWithState", *inputs, counts, outputs=(0, 1, 2), **attributes)


@pytest.mark.parametrize("seed", range(4))
def test_gates(seed):
    dtype, tolerance = (np.float16, {"rtol": 4e-3, "atol": 4e-3}) if seed % 2 else (np.float32, {})
    x, y = floats(2, 2, 3, 8, seed=seed, dtype=dtype)
    agree("GatedAdd", x, y, y[..., :1].copy(), **tolerance)
    activation = {"activation": "sigmoid", "epsilon": 0.1} if seed > 1 else {}
    agree("GatedRMSNorm", x / 100, floats(4, dtype=dtype), y, **activation, **tolerance)
    agree("LinearAttentionGate", x * 30, *floats(2, 8), y, **BOTH, **tolerance)
    key, query = floats(2, 2, 3, 2, 8, seed=seed, dtype=dtype)
    agree("EngramGate", key, query, x, *floats(3, 2, 8, dtype=dtype), **BOTH, **tolerance)


@pytest.mark.parametrize("seed", range(6))
def test_hyper_connections(seed):
    streams, flat = floats(2, 5, 3, 8, seed=seed), {"num_branches": 3} if seed % 2 else {}
    x, gates = streams.reshape(2, 5, 24) if flat else streams, floats(2, 5, 3, *[(), (1,), (8,)][seed % 3])
    agree("BranchwiseRMSNorm", x / 100, [None, floats(8), floats(24), floats(3, 8)][seed % 4], **flat)
    agree("HyperConnectionPreMix", x, x * 2 if seed == 5 else gates, reduction_scale=0.5, **flat)
    agree("HyperConnectionPostMix", x, floats(2, 5, 8), gates, floats(2, 5, 3, 3) if seed > 2 else None, **flat)
    agree("ScaledSiLU", x, None if flat else floats(), alpha=0.3)


@pytest.mark.parametrize("seed", range(12))
def test_multimodal_rotary_embedding(seed):
    rng = np.random.default_rng(seed)
    pairs = int(rng.choice([6, 8]))
    x, positions = floats(2, 3, 32) if rng.integers(2) else floats(2, 2, 3, 16), rng.integers(0, 9, (3, 2, 3))
    attributes = {"mrope_section": rng.multinomial(pairs, [1 / 3] * 3).tolist(), "mrope_layout": seed % 2}
    attributes |= {"interleaved": int(rng.integers(2)), "scale": float(rng.choice([1, 0.5]))}
    attributes |= {"num_heads": 2, "rotary_embedding_dim": 12 if pairs == 6 else 0}
    (check if seed == 0 else agree)("MRotaryEmbedding", x, positions, *floats(2, 9, pairs), **attributes)


@pytest.mark.parametrize(
    ("text", "op_type", "inputs", "attributes"),
    [
        ("needs the input decay", "LinearAttention", floats(3, 1, 2, 8), {"q_num_heads": 1, "kv_num_heads": 1}),
        ("past_state has shape", "CausalConvWithState", [floats(1, 2, 3), floats(2, 1, 3), None, floats(1, 2, 3)], {}),
        (
            "offsets [0, 4] must rise",
            "VarlenCausalConvWithState",
            [floats(3, 2), floats(2, 1, 2), np.int32([0, 4]), None, floats(1, 2, 1)],
            {},
        ),
        ("multiple of the 3 scales", "GatedRMSNorm", [floats(2, 8), floats(3), floats(2, 8)], {}),
    ],
)
def test_bad_inputs(text, op_type, inputs, attributes):
    check_refused(errors.InvalidArgument, text, op_type, *inputs, **attributes)
