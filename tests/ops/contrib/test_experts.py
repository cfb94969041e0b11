"""MoE, QMoE, MoEGroupRouter and MatMulBnb4."""

import ml_dtypes
import numpy as np
import pytest

from arrayort import errors
from arrayort.ops import expert_layers
from tests.ops.contrib.harness import Weight, agree, check, check_refused, one_node, run, run_peer
from tests.support import assert_same, floats, peer, session

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
ACTIVATIONS = [
    *({"activation_type": name} for name in ("relu", "gelu", "silu", "identity")),
    SWIGLU,
    SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7},
]


def drawn(seed):
    """A generator, the input, the router's logits and the attributes. Odd seeds have ties between experts."""
    rng = np.random.default_rng(seed)
    experts, leading = int(rng.integers(1, 7)), [(1,), (3,), (2, 20), (1, 70)][rng.integers(4)]
    router = floats(np.prod(leading), experts, seed=seed)
    routing = {"k": int(rng.integers(1, experts + 1)), "normalize_routing_weights": int(rng.integers(2))}
    return rng, floats(*leading, 64, seed=seed), router.round() if seed % 2 else router, routing | ACTIVATIONS[seed % 6]


def float_experts(experts=4, hidden=8, inner=12, width=2):
    return floats(experts, width * inner, hidden) / 8, None, floats(experts, hidden, inner) / 8


def packed_experts(rng, experts, width, bits, block_size, has_zero_points):
    """QMoE's inputs after the router, for a hidden size of 64 and an inner one of 96."""
    layers, zero_points, per_byte = [], [], 8 // bits
    for rows, columns in ((96 * width, 64), (64, 96)):
        blocks = (columns // block_size,) if block_size else ()
        scales = rng.uniform(0.1, 0.4, (experts, rows, *blocks)).astype(np.float32) / 2**bits
        layers += [rng.integers(0, 256, (experts, rows, columns // per_byte), np.uint8), scales, floats(experts, rows)]
        packed = (rows, -(-blocks[0] // per_byte)) if blocks else (rows // per_byte,)
        zero_points.append(rng.integers(0, 256, (experts, *packed), np.uint8) if has_zero_points else None)
    return [*layers, None, None, None, *zero_points, None]


@pytest.mark.parametrize("seed", range(24))
def test_float_experts(seed):
    rng, x, router, attributes = drawn(seed)
    experts = router.shape[1]
    fc1, _, fc2 = float_experts(experts, 64, 10, 1 + ("swiglu_fusion" in attributes))
    biases = [floats(*w.shape[:2]) if rng.integers(2) else None for w in (fc1, fc2)]
    if seed % 5 == 0:  # The shapes that older models declare.
        fc1, fc2 = fc1.reshape(experts, 64, -1), fc2.reshape(experts, -1, 64)
    agree("MoE", x, router, fc1, biases[0], fc2, biases[1], **attributes)


@pytest.mark.parametrize("seed", range(36))
def test_quantised_experts(seed):
    rng, x, router, attributes = drawn(seed)
    bits, block_size = int(rng.choice([2, 4, 8])), int(rng.choice([0, 16, 32]))
    layers = packed_experts(
        rng, router.shape[1], 1 + ("swiglu_fusion" in attributes), bits, block_size, rng.integers(2)
    )
    shares = np.abs(floats(*router.shape)) if rng.integers(2) else None
    attributes |= {"expert_weight_bits": bits} | ({"block_size": block_size} if block_size else {})
    agree("QMoE", x, router, *layers, shares, **attributes)


@pytest.mark.parametrize(("tokens", "normalizes"), [(1, 0), (20, 1)])
def test_three_bits(tokens, normalizes):
    rng, layers = np.random.default_rng(tokens), []
    for rows, columns in ((192, 64), (64, 96)):
        scales = rng.uniform(0.01, 0.04, (3, rows, columns // 32)).astype(np.float16)
        layers += [Weight(rng.integers(0, 256, (3, rows, columns * 3 // 8), np.uint8)), Weight(scales), None]
    inputs = floats(tokens, 64, dtype=np.float16), floats(tokens, 3, dtype=np.float16), *layers
    widths = {
        "expert_weight_bits": 3,
        "normalize_routing_weights": normalizes,
        "block_size": 32,
        "weights_prepacked": 0,
    }
    agree("QMoE", *inputs, k=2, rtol=2e-3, atol=1e-3, **widths, **SWIGLU)


@pytest.mark.parametrize("seed", range(6))
def test_floats_of_four_bits(seed):
    rng, x, router, attributes = drawn(4 + 6 * seed)
    name, block_size, dtype = [("fp4", 32, ml_dtypes.float8_e8m0fnu), ("nvfp4", 16, ml_dtypes.float8_e4m3fn)][seed % 2]
    experts = router.shape[1]
    layers = packed_experts(rng, experts, 2, 4, block_size, False)
    layers[1], layers[4] = layers[1].astype(dtype), layers[4].astype(dtype)
    factors, layout = np.abs(floats(2, experts)), {"quant_type": name, "block_size": block_size, "weights_prepacked": 1}
    inputs = x, router, *(None if w is None else Weight(w) for w in (*layers, None, *factors))
    results, widened = run("QMoE", *inputs, **layout, **attributes), []
    for (packed, scales, bias), factor in zip((layers[:3], layers[3:6]), factors, strict=True):
        codes = np.stack([packed & 15, packed >> 4], 3).reshape(*packed.shape[:2], -1).view(ml_dtypes.float4_e2m1fn)
        scales = scales.astype(np.float32).repeat(block_size, 2) * factor[:, None, None]
        widened += [codes.astype(np.float32) * scales, bias]
    assert_same(results, run_peer("MoE", x, router, *widened, **attributes), 1e-4, 2e-5)
    # ONNX Runtime's own kernel for these weights is only as exact as float16.
    assert_same(results, run_peer("QMoE", *inputs, **layout, **attributes), atol=2e-3 * np.abs(results[0]).max())


@pytest.mark.parametrize("op_type", ["MoE", "QMoE"])
def test_a_prompt_and_then_a_token_are_compiled(op_type):
    is_float = op_type == "MoE"
    layers = float_experts(3, 64) if is_float else packed_experts(np.random.default_rng(0), 3, 2, 4, 32, False)[:6]
    weights, blocks = [None if w is None else Weight(w) for w in layers], {} if is_float else {"block_size": 32}
    model, _ = one_node(op_type, floats(1, 64), floats(1, 3), *weights, k=2, **SWIGLU, **blocks)
    for info in model.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = "tokens"
    ours, theirs = session(model), peer(model)
    for tokens in (20, 1):
        feeds = {"x0": floats(tokens, 64), "x1": floats(tokens, 3)}
        assert_same(ours.run(None, feeds), theirs.run(None, feeds), 1e-4, 2e-5)
    assert "numpy" not in ours.explain().details().lower()


@pytest.mark.parametrize(("bits", "block_size"), [(2, 16), (4, 0), (8, 32)])
def test_constant_quantised_experts_stay_packed(bits, block_size):
    layers = packed_experts(np.random.default_rng(0), 5, 2, bits, block_size, False)[:6]
    attributes = {"expert_weight_bits": bits} | ({"block_size": block_size} if block_size else {})
    model, _ = one_node("QMoE", floats(1, 64), floats(1, 5), *map(Weight, layers), k=2, **SWIGLU, **attributes)
    for info in model.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = "tokens"
    ours, theirs = session(model), session(model, native=False)  # ONNX Runtime is less exact on constant bytes.
    for tokens in (1, 2, 3, 4, 150, 90, 91, 92, 1):
        feeds = {"x0": floats(tokens, 64), "x1": floats(tokens, 5)}
        assert_same(ours.run(None, feeds), theirs.run(None, feeds), 1e-4, 2e-5)
    assert "packed product" in ours.explain().details()


@pytest.mark.parametrize("tokens", [3, 50])
def test_large_experts_are_gathered_a_few_at_a_time(tokens, monkeypatch):
    monkeypatch.setattr(expert_layers, "_MOST_GATHERED_WEIGHTS", 400)
    agree("MoE", floats(tokens, 8), floats(tokens, 4), *float_experts(), k=2, **SWIGLU)


def test_gates_that_are_not_interleaved():
    x, router, (fc1, _, fc2) = floats(3, 8), floats(3, 4), float_experts()
    expected, gates, values = run_peer("MoE", x, router, fc1, None, fc2, k=2, **SWIGLU), fc1[:, ::2], fc1[:, 1::2]
    joined = np.concatenate([gates, values], 1)
    assert_same(run("MoE", x, router, joined, None, fc2, k=2, activation_type="swiglu", swiglu_fusion=2), expected)
    for name in ("swiglu", "silu"):
        assert_same(run("MoE", x, router, gates, None, fc2, None, values, k=2, activation_type=name), expected)


def test_no_tokens():
    assert run("MoE", floats(0, 8), floats(0, 4), *float_experts(), k=2, **SWIGLU)[0].shape == (0, 8)


@pytest.mark.parametrize(
    ("text", "router", "attributes"),
    [
        ("k is 5", floats(3, 4), SWIGLU | {"k": 5}),
        ("router_probs has shape [2, 4]", floats(2, 4), SWIGLU),
        ("fc1_experts_weights has shape [4, 24, 8]", floats(3, 4), {}),
        ("swiglu needs either", floats(3, 4), {"activation_type": "swiglu"}),
    ],
)
def test_bad_inputs(text, router, attributes):
    check_refused(errors.InvalidArgument, text, "MoE", floats(3, 8), router, *float_experts(), **attributes)


@pytest.mark.parametrize("seed", range(8))
def test_group_router(seed):
    rng = np.random.default_rng(seed)
    groups = {"n_group": 4, "topk_group": int(rng.integers(1, 5)), "group_topk": int(rng.integers(1, 6))}
    attributes = groups | {"router_sentinel": -50.0} if seed else {}
    logits, bias = floats(2, 3, 16, seed=seed), floats(16, seed=seed) / 4
    agree("MoEGroupRouter", logits * (seed != 1), bias * (seed != 1), top_k=int(rng.integers(1, 5)), **attributes)


def test_router_with_full_scores():
    inputs = floats(3, 256), floats(8), floats(8, 256) / 16
    agree("MoEGroupRouter", *inputs, outputs=(1, 2), top_k=2, n_group=1, topk_group=1)


@pytest.mark.parametrize("seed", range(12))
def test_bitsandbytes_product(seed):
    rng = np.random.default_rng(seed)
    depth, columns, block_size = *rng.integers(1, 40, 2).tolist(), 16 << seed % 3
    codes = rng.integers(0, 256, (depth * columns + 1) // 2, np.uint8)
    sizes = {"K": depth, "N": columns, "block_size": block_size, "quant_type": seed % 2}
    weights = Weight(codes), Weight(floats(-(-depth * columns // block_size)))
    (check if seed == 0 else agree)("MatMulBnb4", floats(2, 3, depth), *weights, **sizes)
    matrix = run_peer("MatMulBnb4", np.eye(depth, dtype=np.float32), *weights, **sizes)[0]
    assert_same(run("MatMulBnb4", np.eye(columns, dtype=np.float32), *weights, transB=0, **sizes), [matrix.T])
