import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import arrayort
from arrayort.api.feeds import FeedChecker
from arrayort.graph.interface import Port
from arrayort.ops.registry import Type
from tests.declared import FLOAT, INT64, STRING, assert_both_raise, identity, load, model, tensor
from tests.support import assert_matches_peer, assert_same, floats, node

pytestmark = pytest.mark.quick
X = floats(3, 2)

BAD_FEEDS = {
    "dtype": ({"x": X.astype(np.float64)}, "InvalidArgument", ["'x'", "tensor(float)", "float64"]),
    "objects": ({"x": X.astype(object)}, "InvalidArgument", ["'x'", "object"]),
    "rank": ({"x": X[0]}, "InvalidArgument", ["rank", "input: x", "['n', 2]", "[2]"]),
    "size": ({"x": X.T}, "InvalidArgument", ["input: x", "['n', 2]", "[2, 3]"]),
    "list's size": ({"x": [[1, 2, 3]]}, "InvalidArgument", ["[1, 3]"]),
    "unknown name": ({"x": X, "z": X}, "InvalidArgument", ["'z'", "['x']"]),
    "missing": ({"z": X}, "ValueError", ["['x']", "['z']"]),
    "None": ({"x": None}, "Fail", ["'x'", "None"]),
    "tuple": ({"x": ((1.0, 2.0),)}, "RuntimeError", ["'x'", "tuple"]),
    "ragged": ({"x": [[1, 2], [3]]}, "RuntimeError", ["'x'"]),
    "words": ({"x": [["a", "b"]]}, "RuntimeError", ["'x'", "'a'"]),
    "Python scalar": ({"x": 1.0}, "RuntimeError", ["'x'", "not float", "np.array(..., np.float32)"]),
    "NumPy scalar": ({"x": np.float32(1)}, "RuntimeError", ["'x'", "not float32"]),
    "complex": ({"x": X.astype(np.complex64)}, "RuntimeError", ["'x'", "complex64"]),
    "bfloat16": ({"x": X.astype(ml_dtypes.bfloat16)}, "RuntimeError", ["'x'", "bfloat16"]),
}


@pytest.mark.parametrize(("feeds", "class_name", "words"), BAD_FEEDS.values(), ids=BAD_FEEDS)
def test_bad_feeds(feeds, class_name, words):
    sessions = {}

    def run(runtime):
        sessions[runtime] = load(runtime, model())
        sessions[runtime].run(None, feeds)

    assert_both_raise(class_name, words, run)
    assert_same(sessions[arrayort].run(None, {"x": X}), [np.maximum(X, 0)])


def test_feeds_must_be_a_mapping():
    with pytest.raises(TypeError, match="not list"):
        load(arrayort, model()).run(None, [X])


def test_a_plain_initializer_cannot_be_fed():
    proto = model([node("Add", ["x", "w"], ["y"])], weights={"w": X})
    assert_both_raise("InvalidArgument", ["'w'"], lambda runtime: load(runtime, proto).run(None, {"x": X, "w": X}))


@pytest.mark.parametrize(
    ("element_type", "shape", "feed"),
    [
        (INT64, ["n"], [1.7, -1.7]),
        (INT64, ["n"], [2**62 + 1]),
        (FLOAT, ["n", 2], [[1, 2], [3, True]]),
        (FLOAT, ["n", 2], [np.ones(2)]),
        (FLOAT, ["n"], []),
        (FLOAT, ["n", 2], X[::-1, ::-1]),
        (FLOAT, ["n", 2], np.broadcast_to(X[0], (4, 2))),
        (FLOAT, ["n", 2], X[:0]),
        (FLOAT, [], X[0]),
        (FLOAT, ["n", "n"], X),
        (FLOAT, [-1, 2], X),
        (FLOAT, None, X),
        (STRING, ["n"], ["a", "é"]),
        (STRING, ["n"], np.array(["a", "bc"])),
        (STRING, ["n"], np.array(["a", 1], object)),
    ],
)
def test_good_feeds(element_type, shape, feed):
    assert_matches_peer(identity(element_type, shape), {"x": feed})


def test_bfloat16_goes_in_and_out():
    x = X.astype(ml_dtypes.bfloat16)
    assert_same(load(arrayort, identity(TensorProto.BFLOAT16, None)).run(None, {"x": x}), [x])


@pytest.mark.parametrize(
    "feed",
    [X.astype(">f4"), np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape), np.ma.array(X)],
    ids=["big-endian", "unaligned", "subclass"],
)
def test_kernels_get_plain_arrays(feed):
    array = FeedChecker([Port("x", Type(X.dtype))], [], [], lambda _: None).checked({"x": feed})["x"]
    assert (type(array), array.dtype.isnative, array.flags.aligned) == (np.ndarray, True, True)
    assert_same(load(arrayort, model()).run(None, {"x": feed}), [np.maximum(X, 0)])


def test_the_shape_of_a_declared_scalar_is_that_of_its_feed():
    session = load(arrayort, model([node("Shape", ["x"], ["y"])], [tensor("x", FLOAT, [])]))
    assert_same(session.run(None, {"x": X[0]}), [np.int64([2])])


def test_a_list_of_texts_is_not_padded_to_its_longest():
    """Padded, these would take 400 GB and lose the final NUL."""
    texts = ["a" * 10**7, "b\0", *["c"] * 10**4]
    loaded = load(arrayort, identity(STRING, [None]))
    assert loaded.run(None, {"x": texts})[0].tolist() == texts
    assert loaded.run(None, {"x": ["é".encode()]})[0].tolist() == ["é"]
    with pytest.raises(RuntimeError, match=r"'x'.*differ in length"):
        loaded.run(None, {"x": [["a"], ["b", "c"]]})


TENSOR = helper.make_tensor_type_proto(FLOAT, None)
SEQUENCE = model(
    [node("Identity", ["x"], ["y"])], [helper.make_value_info("x", helper.make_sequence_type_proto(TENSOR))]
)


def vectorizer(key_type, **vocabulary):
    nodes = [node("DictVectorizer", ["x"], ["y"], domain="ai.onnx.ml", **vocabulary)]
    x = helper.make_value_info("x", helper.make_map_type_proto(key_type, TENSOR))
    return model(nodes, [x], opsets={"": 20, "ai.onnx.ml": 1})


@pytest.mark.parametrize(
    ("proto", "feed", "class_name", "word"),
    [
        (SEQUENCE, None, "Fail", "None"),
        (SEQUENCE, (floats(2),), "RuntimeError", "tuple"),
        (vectorizer(STRING, string_vocabulary=["1"]), {1: 1.0}, "InvalidArgument", "key 1"),
        (vectorizer(INT64, int64_vocabulary=[1]), {"1": 1.0}, "InvalidArgument", "key '1'"),
        (vectorizer(STRING, string_vocabulary=["a"]), {"a": [1.0, 2.0]}, "RuntimeError", "key 'a'"),
    ],
)
def test_bad_sequences_and_maps(proto, feed, class_name, word):
    assert_both_raise(class_name, ["'x'", word], lambda runtime: load(runtime, proto).run(None, {"x": feed}))
