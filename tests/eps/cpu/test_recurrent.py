import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches, model_of
from tests.support import floats, node, session

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
KINDS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


def check(op_type, steps, batch, depth, hidden, *, lengths=None, bare=False, peepholes=False, fed=False, **attributes):
    directions, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[op_type] * hidden
    order = slice(None, None, -1 if attributes.get("layout") else 1)
    weights = {"w": floats(directions, width, depth) / 3, "r": floats(directions, width, hidden, seed=1) / (hidden + 2)}
    feeds, states = {"x": floats(*(steps, batch)[order], depth)}, ["h", "c"][: 1 + (op_type == "LSTM")]
    if not bare:
        weights["b"] = floats(directions, 2 * width)
        feeds |= {name: floats(*(directions, batch)[order], hidden, seed=ord(name)) for name in states}
    weights |= {"p": floats(directions, 3 * hidden)} if peepholes else {}
    weights |= {} if lengths is None else {"lengths": np.int32(lengths)}
    inputs = [name * (name in feeds | weights) for name in ["x", "w", "r", "b", "lengths", *states, *["p"] * peepholes]]
    layer = node(op_type, inputs, ["y", *(f"last_{name}" for name in states)], hidden_size=hidden, **attributes)
    assert_native_matches([layer], *((feeds | weights, {}) if fed else (feeds, weights)), kernel="recurrent")


@pytest.mark.parametrize(("op_type", "attributes"), KINDS)
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((5, 1, 3, 8), {"bare": True}),
        ((4, 11, 7, 19), {"direction": "bidirectional"}),
        ((6, 3, 2, 5), {"direction": "bidirectional", "lengths": [6, 0, 3]}),
        ((3, 2, 4, 9), {"direction": "reverse", "layout": 1, "lengths": [2, 3]}),
        ((0, 2, 4, 9), {}),
        ((3, 0, 4, 9), {}),
    ],
)
def test_layers(op_type, attributes, sizes, options):
    check(op_type, *sizes, **attributes, **options)


@pytest.mark.parametrize(("op_type", "attributes"), KINDS[1:])
def test_steps_that_threads_share(op_type, attributes):
    check(op_type, 5, 2, 6, 250, lengths=[5, 4], **attributes)


def test_weights_that_are_fed():
    check("GRU", 3, 2, 4, 9, fed=True)


def test_every_option_of_an_lstm(each_target):
    functions = {"activations": ["HardSigmoid", "Softsign", "ScaledTanh"], "activation_alpha": [0.3, 1.5]}
    check("LSTM", 4, 5, 3, 10, peepholes=True, input_forget=1, clip=0.8, **functions)


@pytest.mark.parametrize(("op_type", "attributes"), KINDS)
def test_a_sequence_gives_the_same_bits_in_any_batch(op_type, attributes):
    x, width = floats(3, 7, 11), GATES[op_type] * 13
    weights = {"w": floats(1, width, 11) / 3, "r": floats(1, width, 13, seed=1) / 9}
    layer = node(op_type, ["x", "w", "r"], ["y"], hidden_size=13, **attributes)
    alone, together = (
        session(model_of([layer], {"x": each}, weights)).run(None, {"x": each})[0] for each in (x[:, :1], x)
    )
    np.testing.assert_array_equal(alone, together[:, :, :1])
