"""ONNX Runtime has no CPU kernel for these operators, so it runs their compositions from standard ones."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, check_refused, one_node, run, run_peer
from tests.ops.contrib.test_converted import SEEDS, normal, pick, sizes
from tests.support import assert_same, floats, session


def standard(op_type, *inputs, **options):
    return run_peer(op_type, *inputs, domain="", **options)[0]


def channels_first(x):
    return standard("Transpose", x, perm=[0, 3, 1, 2])


def channels_last(x):
    return standard("Transpose", x, perm=[0, 2, 3, 1])


def normalized(x, gamma, beta, **options):
    x = channels_first(x) if options["channels_last"] else x
    y = standard("GroupNormalization", x, gamma, beta, num_groups=options["groups"], epsilon=options["epsilon"])
    y = y * standard("Sigmoid", y) if options["activation"] else y
    return channels_last(y) if options["channels_last"] else y


def group_norm(rng):
    options = {"groups": pick(rng, 1, 2, 6), "activation": pick(rng, 0, 1), "channels_last": pick(rng, 0, 1, 1)}
    options["epsilon"] = pick(rng, 1e-5, 0.1)
    x, gamma, beta = normal(rng, 2, 6, *sizes(rng, 2, 2, 6)), normal(rng, 6), normal(rng, 6)
    inputs = [channels_last(x) if options["channels_last"] else x, gamma, beta]
    return inputs, options, [normalized(*inputs, **options)]


def skip_group_norm(rng):
    (x, gamma, beta), options, _ = group_norm(rng)
    by_channel = (2, 1, 1, 6) if options["channels_last"] else (2, 6, 1, 1)
    skip, bias = normal(rng, *pick(rng, x.shape, by_channel, (2, 6))), pick(rng, None, normal(rng, 6))
    total = x + (skip.reshape(by_channel) if skip.ndim == 2 else skip)
    total += 0 if bias is None else bias.reshape(by_channel[1:])
    return (
        [x, gamma, beta, skip, bias],
        {"outputs": (0, 1), **options},
        [normalized(total, gamma, beta, **options), total],
    )


def nhwc_conv(rng):
    options = {"group": pick(rng, 1, 2), "strides": sizes(rng, 2, 1, 3), "dilations": sizes(rng, 2, 1, 3)}
    options["pads"] = sizes(rng, 4, 0, 3)
    x, w = normal(rng, 2, *sizes(rng, 2, 5, 9), 3 * options["group"]), normal(rng, 4, *sizes(rng, 2, 1, 4), 3)
    bias = pick(rng, None, normal(rng, 4))
    y = standard("Conv", channels_first(x), channels_first(w), bias, **options)
    return [x, Weight(w), bias], options, [channels_last(y)]


def bias_split_gelu(rng):
    x = normal(rng, *sizes(rng, 2), 2 * rng.integers(1, 20))
    bias = normal(rng, x.shape[-1])
    left, right = np.split(x + bias, 2, -1)
    return [x, bias], {}, [left * standard("Gelu", right)]


def bias_add(rng):
    x, skip = normal(rng, 2, *sizes(rng, 3))
    bias = normal(rng, x.shape[-1])
    return [x, bias, skip], {}, [standard("Sum", x, bias, skip)]


# Each gives a node's inputs and options, and the results of its composition.
DRAWS = {
    "GroupNorm": group_norm,
    "SkipGroupNorm": skip_group_norm,
    "NhwcConv": nhwc_conv,
    "BiasSplitGelu": bias_split_gelu,
    "BiasAdd": bias_add,
}


@pytest.mark.parametrize("op_type", DRAWS)
def test_the_definition_agrees_with_the_composition(op_type):
    for seed in SEEDS:
        inputs, options, expected = DRAWS[op_type](np.random.default_rng(seed))
        assert_same(run(op_type, *inputs, **options), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("op_type", ["SkipGroupNorm", "NhwcConv", "BiasSplitGelu"])
def test_the_default_path_agrees_with_the_composition(op_type):
    inputs, options, expected = DRAWS[op_type](np.random.default_rng(len(SEEDS)))
    model, feeds = one_node(op_type, *inputs, **options)
    assert_same(session(model).run(None, feeds), expected, 1e-4, 1e-5)


def test_float16_images_take_float32_parameters_and_are_summed_wide():
    x, skip = (floats(2, 4, 4, 6, seed=seed, dtype=np.float16) * 300 for seed in (0, 1))  # Their squares overflow.
    options = {"groups": 2, "activation": 1, "channels_last": 1, "epsilon": 1e-5}
    expected = normalized(x.astype(np.float32) + skip, floats(6), floats(6), **options).astype(np.float16)
    assert_same(run("SkipGroupNorm", x, floats(6), floats(6), skip, **options), [expected], 1e-3, 1e-4)


X, CHANNELS, NORM = floats(2, 3, 3, 4), floats(4), {"groups": 2, "activation": 0}


@pytest.mark.parametrize(
    ("text", "op_type", "inputs", "options"),
    [
        ("SiLU, not 2", "GroupNorm", [X, CHANNELS, CHANNELS], {"groups": 2, "activation": 2}),
        ("skip has shape [2, 3]", "SkipGroupNorm", [X, CHANNELS, CHANNELS, floats(2, 3)], NORM),
        ("halves, but has size 3", "BiasSplitGelu", [floats(1, 2, 3), floats(3)], {}),
        ("skip has shape [4]", "BiasAdd", [floats(1, 2, 4), CHANNELS, CHANNELS], {}),
    ],
)
def test_bad_input_is_refused(text, op_type, inputs, options):
    check_refused(errors.InvalidArgument, text, op_type, *inputs, **options)
