import numpy as np
import pytest

from arrayort.errors import Fail, InvalidArgument
from tests.ops.expectations import check_gives, check_refused, counting, ints
from tests.ops.one_node import check, run
from tests.support import assert_matches_peer, assert_same, build, floats, node, session

pytestmark = pytest.mark.quick
X = floats(2, 3, 4)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32])
def test_concat(dtype):
    check("Concat", *(counting(2, size, 3, dtype=dtype) for size in (1, 0, 4)), axis=-2)


@pytest.mark.parametrize(
    ("shape", "repeats"), [((2, 3), [2, 3]), ((2, 1, 3), [1, 4, 1]), ((2, 3), [0, 2]), ((0,), [2])]
)
def test_tile(shape, repeats):
    check("Tile", counting(*shape), repeats)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks_move_to_space_and_back(mode):
    x = counting(2, 18, 2, 5)
    check("DepthToSpace", x, blocksize=3, mode=mode)
    check_gives(x, "SpaceToDepth", *run("DepthToSpace", x, blocksize=3, mode=mode), blocksize=3, mode=mode, opset=28)


def test_space_to_depth():
    check("SpaceToDepth", counting(2, 3, 4, 6), blocksize=2)


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [None, ints(1), ints(-2), ints(9)])
@pytest.mark.parametrize("x", [np.full((2, 3, 4), np.inf, np.float32), np.ones((4, 2), bool), ints([[]])])
def test_trilu(x, k, upper):
    check("Trilu", x, k, upper=upper)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[0, 1, 2, 1, 2, 3], [0, 0, -1, 0, 1, 2], [0, -1, 0, -1, 0, -2], [0] * 6])
def test_pad(pads, mode):
    check("Pad", X, ints(pads), mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("size", [1, 3])
def test_pads_longer_than_the_axis(size, mode):
    x = counting(size)
    check_gives(np.pad(x, (7, 8), mode), "Pad", x, [7, 8], mode=mode)


@pytest.mark.parametrize("value", [np.array(True), ints(2**62 + 1), np.array([-np.inf], np.float32)])
def test_pad_value_and_axes(value):
    check("Pad", np.zeros((2, 0, 3), value.dtype), [1, 2, 0, 1], value, [-1, 1])


def test_pad_by_attributes():
    check("Pad", X, pads=[0, 1, -1, 1, 0, 2], value=1.5, opset=10)


@pytest.mark.parametrize("pads", [[-4, 3], [3, -4]])
def test_pad_crops_past_the_input(pads):
    check_gives(np.full(2, 7, np.float32), "Pad", counting(3), pads, np.array(7, np.float32))


@pytest.mark.parametrize(
    ("error", "text", "arguments", "keywords"),
    [
        (Fail, "[2, 3, 4] and [2, 2, 4]", ("Concat", X, floats(2, 2, 4)), {"axis": 0}),
        (InvalidArgument, "repeats [2]", ("Tile", X, ints([2])), {}),
        (InvalidArgument, "negative", ("Tile", X, ints([1, -1, 1])), {}),
        (InvalidArgument, "6 channels", ("DepthToSpace", floats(1, 6, 2, 2)), {"blocksize": 2}),
        (InvalidArgument, "3 by 2", ("SpaceToDepth", floats(1, 1, 3, 2)), {"blocksize": 2}),
        (Fail, "pads [1, 1]", ("Pad", X, ints([1, 1])), {}),
        (Fail, "remove more", ("Pad", floats(2), ints([-2, -1])), {}),
        (Fail, "no element to repeat", ("Pad", floats(0), ints([1, 0])), {"mode": "edge"}),
        (Fail, "'mirror'", ("Pad", floats(2), ints([1, 0])), {"mode": "mirror"}),
    ],
)
def test_refusals(error, text, arguments, keywords):
    check_refused(error, text, *arguments, **keywords)


def test_concat_ignores_the_other_sizes_of_an_empty_part():
    check("Concat", floats(0, 3), floats(2, 2), floats(0, 1), axis=0)


def test_empty_constant_does_not_decide_the_joined_shape():
    feeds = {"x": floats(2, 2)}
    nodes = [node("Concat", ["empty", "x"], ["joined"], axis=0), node("Shape", ["joined"], ["y"], start=1)]
    assert_matches_peer(build(nodes, feeds, {"empty": floats(0, 3)}), feeds)


def test_pad_with_constant_int32_axes():
    weights = {"pads": ints([1, 0]), "axes": ints([-1], np.int32)}
    model = build([node("Pad", ["x", "pads", "", "axes"], ["y"])], {"x": X}, weights)
    assert_same(session(model).run(None, {"x": X}), [np.pad(X, [(0, 0), (0, 0), (1, 0)])])


def test_pads_may_be_a_matrix_of_one_row():
    check("Pad", floats(2, 3), ints([[1, 0, 2, 1]]))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
@pytest.mark.parametrize("batch_axis", [0, 1])
def test_reverse_sequence(batch_axis, dtype):
    x = (counting(4, 4, 2) % 3).astype(dtype)
    check("ReverseSequence", x, ints([4, 0, 1, 3]), batch_axis=batch_axis, time_axis=1 - batch_axis)


def test_reverse_sequence_refuses_a_length_beyond_the_axis():
    check_refused(InvalidArgument, "length 3 is outside [0, 2]", "ReverseSequence", floats(2, 1), ints([3]))
