"""Strings and maps cross the API without Python code for each element, and still belong to the caller."""

import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from arrayort import errors
from tests.support import build, floats, node, session

WORDS = [f"word{number}" for number in range(3000)]
LABELS = {"domain": "ai.onnx.ml", "classlabels_int64s": [0, 1]}


def echo():
    return session(build([node("Identity", ["x"], ["y"])], {"x": np.array(WORDS, object)}))


def vectorizer():
    model = build([node("DictVectorizer", ["x"], ["y"], domain="ai.onnx.ml", string_vocabulary=WORDS)], {})
    entries = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.input.append(helper.make_value_info("x", entries))
    return session(model)


def traced_steps(function, *arguments):
    """How many calls and lines of Python the function runs."""
    steps, previous = [], sys.gettrace()

    def count(frame, event, argument):
        steps.append(event)
        return count

    sys.settrace(count)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous)
    return len(steps)


@pytest.mark.parametrize(
    ("load", "feed"),
    [
        (echo, np.array(WORDS, object)),
        (echo, np.array(WORDS)),
        (echo, WORDS),
        (vectorizer, dict.fromkeys(WORDS, 0.5)),
        (vectorizer, dict.fromkeys(WORDS, np.float32(0.5))),
    ],
    ids=["objects", "unicode", "list", "floats", "float32s"],
)
def test_no_python_runs_for_each_element_of_a_feed(load, feed):
    run = load().run
    run(None, {"x": feed})
    assert traced_steps(run, None, {"x": feed}) < len(WORDS)


def test_other_objects_become_str_even_after_a_feed_of_str_alone():
    run = echo().run
    run(None, {"x": np.array(["a", "b", "c", "d"], object)})
    (y,) = run(None, {"x": np.array(["a", b"b", 3, np.str_("d")], object)})
    assert [(type(text), text) for text in y] == [(str, text) for text in "ab3d"]


def test_one_bad_entry_among_many_is_named():
    entries = dict.fromkeys(WORDS, 0.5)
    with pytest.raises(errors.InvalidArgument, match="the key 7"):
        vectorizer().run(None, {"x": entries | {7: 0.5}})
    with pytest.raises(RuntimeError, match="one value for the key 'word9'"):
        vectorizer().run(None, {"x": entries | {"word9": np.ones(1)}})


def test_zip_map_hands_over_the_dicts_that_it_made():
    run = session(build([node("ZipMap", ["x"], ["y"], **LABELS)], {"x": floats(1, 2)})).run
    few, many = ({"x": floats(rows, 2)} for rows in (10, 60))
    run(None, few), run(None, many)
    assert traced_steps(run, None, many) < traced_steps(run, None, few) + 50


@pytest.mark.parametrize("rows", [3, 100])
@pytest.mark.parametrize("source", ["x", "weight", "of_shape"])
@pytest.mark.parametrize("native", [False, True])
def test_no_two_results_share_a_dict(rows, source, native):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("ConstantOfShape", ["shape"], ["of_shape"]),
        *(node("ZipMap", [source], [name], **LABELS) for name in "yz"),
    ]
    feeds = {"x": floats(rows, 2)}
    run = session(build(nodes, feeds, {"weight": floats(rows, 2)}, outputs=["y", "z"]), native=native).run
    results = [maps for _ in range(4) for maps in run(["y", "z", "y"], feeds)]
    assert all(type(maps) is list and maps == results[0] for maps in results)
    assert len({id(entries) for maps in results for entries in maps}) == len(results) * rows
