"""Feeds in any layout, with any indices, whatever the model declares."""

from itertools import combinations

import numpy as np
import pytest

from arrayort import errors
from tests.declared import FLOAT, tensor
from tests.processes import ON_BOTH_PATHS
from tests.support import assert_same, build, floats, node, peer, session

X = floats(2, 3, 5, 6)
WEIGHTS = {"filters": floats(4, 3, 2, 2), "matrix": floats(6, 7), "scale": floats(6), "at": np.int64([1, 0])}
READERS = [
    node("Conv", ["x", "filters"], ["conv"]),
    node("MatMul", ["x", "matrix"], ["product"]),
    node("LayerNormalization", ["x", "scale"], ["norm"]),
    node("Softmax", ["x"], ["softmax"]),
    node("MaxPool", ["x"], ["pool"], kernel_shape=[2, 2]),
    node("Add", ["x", "scale"], ["sum"]),
    node("Gather", ["x", "at"], ["gathered"], axis=1),
    node("Flatten", ["x"], ["flat"]),
    node("Identity", ["x"], ["same"]),
]
MODEL = build(READERS, {"x": X}, WEIGHTS, outputs=[*(reader.output[0] for reader in READERS), "scale"])


def unaligned(x):
    return np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


def field_of_records(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("tag", np.uint8)])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "plain": X.copy(),
    "strided": X.repeat(2, 3)[..., ::2],
    "reversed": np.flip(X.copy()),
    "Fortran": np.asfortranarray(X),
    "broadcast": np.broadcast_to(X[:1, :, :, :1].round(), X.shape),
    "unaligned": unaligned(X),
    "odd strides": field_of_records(X),
    "read-only": np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
    "big-endian": X.astype(">f4"),
    "empty": X[:0],
}


@pytest.fixture(scope="module", params=[False, True], ids=["numpy", "native"])
def loaded(request):
    """Shared, so that what it remembers of one layout meets the next."""
    return session(MODEL, native=request.param)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_right_values_and_is_left_alone(loaded, layout):
    x = LAYOUTS[layout]
    content, was_writable = x.tobytes(), x.flags.writeable
    expected = peer(MODEL).run(None, {"x": np.array(x, np.float32, order="C")})
    first = loaded.run(None, {"x": x})
    assert_same(first, expected, atol=1e-4)
    for result in first:
        result[...] = np.nan
    second = loaded.run(None, {"x": x})
    assert_same(second, expected, atol=1e-4)
    assert not any(np.shares_memory(a, b) for a, b in combinations([x, *first, *second], 2))
    assert (x.tobytes(), x.flags.writeable) == (content, was_writable)


# The inputs of each, and a good value for `at`.
INDEXING = {
    "Gather": (["x", "at"], [1]),
    "GatherElements": (["x", "at"], [[1, 1]]),
    "GatherND": (["x", "at"], [[1]]),
    "ScatterElements": (["x", "at", "row"], [[1, 1]]),
    "ScatterND": (["x", "at", "row"], [[1]]),
    "NegativeLogLikelihoodLoss": (["x", "at"], [1, 1, 1]),
    "SoftmaxCrossEntropyLoss": (["x", "at"], [1, 1, 1]),
    "ReverseSequence": (["x", "at"], [1, 1]),
}


@ON_BOTH_PATHS
@pytest.mark.parametrize("op_type", INDEXING)
def test_an_index_out_of_range_names_the_operator(op_type, native):
    inputs, good = INDEXING[op_type]
    feeds = {"x": floats(3, 2), "at": np.int64(good)}
    proto = build([node(op_type, inputs, ["y"])], feeds, {"row": floats(1, 2)})
    loaded = session(proto, native=native)
    for index in (4, -4, 2**32 + 1, 2**63 - 1, -(2**63)):
        with pytest.raises((errors.InvalidArgument, errors.Fail), match=f"{op_type} node.*{index}"):
            loaded.run(None, feeds | {"at": np.full_like(good, index, np.int64)})
    assert_same(loaded.run(None, feeds), peer(proto).run(None, feeds), atol=1e-5)


@pytest.mark.parametrize("claimed", [[1, 1], [3, 4000], [7], [3, 7, 1], [0, 7]])
def test_value_info_that_lies_changes_nothing(claimed):
    feeds, weights = {"x": floats(3, 6)}, {"matrix": WEIGHTS["matrix"], "bias": floats(7)}
    nodes = [node("MatMul", ["x", "matrix"], ["a"]), node("Add", ["a", "bias"], ["b"]), node("Softmax", ["b"], ["y"])]
    proto = build(nodes, feeds, weights)
    expected = peer(proto).run(None, feeds)
    proto.graph.value_info.extend(tensor(name, FLOAT, claimed) for name in ("x", "matrix", "a", "b"))
    proto.graph.output[0].CopyFrom(tensor("y", FLOAT, claimed))
    assert_same(session(proto).run(None, feeds), expected)


def test_dimensions_of_one_name_are_not_trusted_to_be_equal():
    feeds = {"a": floats(4, 3), "b": floats(3, 4)}
    proto = build([node("MatMul", ["a", "b"], ["y"])], feeds)
    for info in proto.graph.input:
        info.CopyFrom(tensor(info.name, FLOAT, ["n", "n"]))
    loaded = session(proto)
    with pytest.raises(errors.Fail, match=r"MatMul node.*3 and 2 differ"):
        loaded.run(None, feeds | {"b": floats(2, 4)})
    assert_same(loaded.run(None, feeds), [feeds["a"] @ feeds["b"]])
