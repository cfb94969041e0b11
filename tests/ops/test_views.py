from itertools import product

import numpy as np
import pytest

from arrayort.errors import Fail, InvalidArgument
from tests.ops.expectations import check_gives, check_refused, counting, ints
from tests.ops.one_node import check
from tests.support import assert_same, build, node, peer, session

X = counting(2, 3, 4)
MAX, MIN = 2**63 - 1, -(2**63)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
@pytest.mark.parametrize("op_type", ["Shape", "Size", "Identity", "Transpose"])
def test_without_attributes(op_type, shape):
    check(op_type, counting(*shape))


@pytest.mark.parametrize(("start", "end"), [(1, None), (-2, -1), (-9, 9), (2, 1)])
def test_part_of_a_shape(start, end):
    check("Shape", X, start=start, end=end)


@pytest.mark.parametrize(
    ("shape", "requested", "allowzero"),
    [
        ((2, 3, 4), [4, -1], 0),
        ((2, 3, 4), [0, -1, 0, 1], 0),
        ((1, 1), [], 0),
        ((), [-1, 1], 0),
        ((0, 4), [-1, 2], 0),
        ((0, 4), [0, 7], 0),
        ((0, 4), [3, 0], 1),
    ],
)
def test_reshape(shape, requested, allowzero):
    check("Reshape", counting(*shape), ints(requested), allowzero=allowzero)


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 4)])
@pytest.mark.parametrize("axis", [0, 1, 3, -1, -3])
def test_flatten(shape, axis):
    check("Flatten", counting(*shape), axis=axis)


@pytest.mark.parametrize("axes", [[0], [-1, 0]])
@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (1, 1)])
def test_squeeze(shape, axes):
    check("Squeeze", counting(*shape), axes)
    check("Squeeze", counting(*shape), axes=axes, opset=11)


@pytest.mark.parametrize("shape", [(1, 3, 1), (1, 1), (2, 3), ()], ids=str)
def test_squeeze_without_axes_or_with_empty_axes_drops_all_of_size_1(shape):
    x = counting(*shape)
    check_gives(x.squeeze(), "Squeeze", x)
    check_gives(x.squeeze(), "Squeeze", x, ints([]))
    check("Squeeze", x, ints([]))


@pytest.mark.parametrize(("shape", "axes"), [((), [0]), ((), [1, 0]), ((2, 3), [-1]), ((2, 3), [-1, 2, 0])])
def test_unsqueeze(shape, axes):
    check("Unsqueeze", counting(*shape), ints(axes))
    check("Unsqueeze", counting(*shape), axes=axes, opset=11)


def test_unsqueeze_takes_a_scalar_axis():
    check("Unsqueeze", X, ints(1))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.int64])
def test_transpose(dtype):
    check("Transpose", counting(2, 3, 4, dtype=dtype), perm=[1, 2, 0])


@pytest.mark.parametrize("step", [1, 2, -1, -3, MAX, MIN + 1])
def test_slice_bounds(step):
    bounds = [MIN, -6, -5, -1, 0, 2, 5, 6]
    feeds = {"x": counting(2, 5), "start": ints([0]), "end": ints([0])}
    model = build([node("Slice", [*feeds, "axes", "steps"], ["y"])], feeds, {"axes": [-1], "steps": [step]})
    oracle, ours = peer(model), session(model)
    for start, end in product([*bounds, MAX], bounds):
        feeds |= {"start": ints([start]), "end": ints([end])}
        assert_same(ours.run(None, feeds), oracle.run(None, feeds))


def test_slice_backward_to_the_largest_end_is_empty():
    check_gives(counting(0), "Slice", counting(5), [-1], [MAX], [0], [-1])


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 0)])
def test_slice_several_axes(shape):
    x = counting(*shape)
    check("Slice", x, ints([1, 1], np.int32), ints([2, 9], np.int32))
    check("Slice", x, [-1, 0], [MIN, MAX], [2, 1], [-2, 2])
    check("Slice", x, starts=[1, -2], ends=[MAX, -1], axes=[2, 0], opset=9)


@pytest.mark.parametrize(
    ("split", "keywords"),
    [
        (None, {"opset": 13}),
        ([1, 0, 5], {"opset": 13}),
        ([2, 3, 1], {"opset": 18}),
        (None, {"opset": 18, "num_outputs": 3}),
    ],
)
def test_split(split, keywords):
    check("Split", counting(2, 6, 3), split, axis=-2, outputs=3, **keywords)


def test_split_by_attribute_unevenly_and_whole():
    check("Split", X, split=[3, 1], axis=2, outputs=2, opset=11)
    check("Split", counting(7), num_outputs=3, outputs=3)
    check("Split", X, num_outputs=1)


@pytest.mark.parametrize(("shape", "to"), [((3, 1), [2, 1, 4]), ((2, 3), [1]), ((), [2]), ((1, 3), [0, 1]), ((), [])])
def test_expand(shape, to):
    check("Expand", counting(*shape), ints(to))


@pytest.mark.parametrize(
    ("error", "text", "arguments", "keywords"),
    [
        (Fail, "[2, 3, 4] to [5, -1]", ("Reshape", X, ints([5, -1])), {}),
        (Fail, "a single -1", ("Reshape", X, ints([-1, -1])), {}),
        (Fail, "a single -1", ("Reshape", X, ints([-2, -12])), {}),
        (Fail, "the input lacks", ("Reshape", X, ints([2, 3, 4, 0])), {}),
        (Fail, "ambiguous", ("Reshape", counting(0, 2), ints([0, -1])), {"allowzero": 1}),
        (Fail, "shape must have rank 1", ("Reshape", X, ints(24)), {}),
        (Fail, "axis 1 of shape [2, 3, 4]", ("Squeeze", X, ints([1])), {}),
        (InvalidArgument, "twice", ("Unsqueeze", X, ints([0, -5])), {}),
        (InvalidArgument, "step of 0", ("Slice", X, ints([0]), ints([1]), ints([0]), ints([0])), {}),
        (Fail, "differ in length", ("Slice", X, ints([0]), ints([1, 1])), {}),
        (InvalidArgument, "split [1, 2]", ("Split", X, ints([1, 2])), {"outputs": 2}),
        (Fail, "2 equal parts", ("Split", X), {"outputs": 2, "axis": 1, "opset": 13}),
        (Fail, "size 5", ("Split", counting(5)), {"outputs": 4, "num_outputs": 4}),
        (InvalidArgument, "[2, 3, 4] and [5]", ("Expand", X, ints([5])), {}),
        (Fail, "[-1]", ("Expand", counting(1), ints([-1])), {}),
    ],
)
def test_refusals(error, text, arguments, keywords):
    check_refused(error, text, *arguments, **keywords)
