import pytest

from tests.declared import assert_both_raise, load, model
from tests.support import assert_same, floats, node, peer, session


@pytest.mark.parametrize(
    ("culprit", "opset"),
    [
        (node("Relu", ["x"], ["y"], __note="made by a tool"), 20),
        (node("Gelu", ["x"], ["y"], domain="com.microsoft", __note=1), 20),
        (node("LayerNormalization", ["x", "w"], ["y"], epsilon=0.5, note=1), 20),
        (node("LayerNormalization", ["x", "w"], ["y"], epsilon=0.5, note=1), 14),
        (node("SimplifiedLayerNormalization", ["x", "w"], ["y"], epsilon=0.5, note=[1.5]), 14),
        (node("Constant", [], ["y"], value_floats=[1.5], zz_note=1), 11),
    ],
)
def test_what_the_peer_ignores_gives_a_warning(culprit, opset):
    proto, feeds = model([culprit], weights={"w": floats(2)}, opsets={"": opset}), {"x": floats(3, 2)}
    with pytest.warns(UserWarning, match=rf"{culprit.op_type} has no attributes \['\w*note'\]"):
        loaded = session(proto, native=False)
    assert_same(loaded.run(None, feeds), peer(proto).run(None, feeds))


def test_what_the_peer_checks_is_refused():
    proto = model([node("Relu", ["x"], ["y"], _note=1)])
    assert_both_raise("InvalidGraph", ["_note"], lambda runtime: load(runtime, proto))
