"""Faults that recur in ONNX runtimes. The expected values follow from the specification, not from another runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.ops.expectations import counting, ints
from tests.optimize.terms import Input, Term, model_of
from tests.support import assert_same, build, floats, node, session

INT64_MAX = 2**63 - 1
BIG = 2**53 + 1  # The first integer that float64 lacks.


def fed(values, dtype=np.float32):
    return Input(np.array(values, dtype), free=())


def assert_gives(model, feeds, *expected):
    for native in False, True:
        for optimize in False, True:
            assert_same(session(model, native=native, optimize=optimize).run(None, feeds), expected)


def check(term, expected, dtype=np.float32, opset=21):
    assert_gives(*model_of(term, opset=opset), np.array(expected, dtype))


class TestRewrites:
    def test_relu_then_clip_in_float64(self):
        check(Term("Clip", Term("Relu", fed([-3, 0.1, 7], np.float64)), -2, 2), [0, 0.1, 2], np.float64)

    def test_cast_to_the_same_type_times_a_computed_one(self):
        check(Term("Cast", fed([1.5, -2]), to=TensorProto.FLOAT) * Term("Div", 1, 1), [1.5, -2])

    def test_casts_that_lose_something_stay(self):
        check(Term("Cast", Term("Cast", fed([1.5, -2.5]), to=TensorProto.INT32), to=TensorProto.FLOAT), [1, -2])

    def test_neutral_operand_still_broadcasts(self):
        check(fed([1, 2]) * np.ones((1, 1, 1), np.float32), [[[1, 2]]])

    def test_zero_factor_keeps_nan(self):
        check(fed([np.inf, 1]) * 0, [np.nan, 0])

    def test_zero_padding_is_not_the_padding_of_a_max_pool(self):
        check(Term("MaxPool", Term("Pad", fed([[[-1, -2]]]), [0, 0, 1, 0, 0, 0]), kernel_shape=[2]), [[[0, -1]]])

    def test_fused_value_is_still_an_output(self):
        product = Term("Conv", fed([[[1, 2]]]), np.float32([[[2]]]))
        assert_gives(*model_of(product, product * 3), np.float32([[[2, 4]]]), np.float32([[[6, 12]]]))

    def test_second_reshape_copies_a_size_of_the_first(self):
        check(Term("Reshape", Term("Reshape", fed(counting(2, 3)), [3, 2]), [0, -1]), counting(3, 2))


class TestWindows:
    def test_backward_slice_to_the_largest_end_is_empty(self):
        check(Term("Slice", fed(range(5)), [-1], [INT64_MAX], [0], [-1]), [])

    def test_dilated_same_convolution_keeps_the_size(self):
        x, w = fed(np.ones((1, 1, 6, 7))), np.ones((1, 1, 3, 3), np.float32)
        taps = np.outer([2, 2, 3, 3, 2, 2], [2, 2, 3, 3, 3, 2, 2])
        check(Term("Conv", x, w, dilations=[2, 2], auto_pad="SAME_UPPER"), [[taps]])

    @pytest.mark.parametrize(("auto_pad", "expected"), [("SAME_UPPER", [3, 5, 3]), ("SAME_LOWER", [1, 3, 5])])
    def test_odd_pad_goes_to_the_named_side(self, auto_pad, expected):
        check(Term("Conv", fed([[[1, 2, 3]]]), np.float32([[[1, 1]]]), auto_pad=auto_pad), [[expected]])

    def test_ceil_mode_starts_no_window_in_the_padding(self):
        pool = Term("MaxPool", fed([[[1, 2, 3]]]), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
        check(pool, [[[1, 3]]])

    @pytest.mark.parametrize(("counted", "expected"), [(0, [2, 3]), (1, [1, 3])])
    def test_average_counts_pads_only_if_asked(self, counted, expected):
        pool = Term("AveragePool", fed([[[2, 4]]]), kernel_shape=[2], pads=[1, 0], count_include_pad=counted)
        check(pool, [[expected]])

    def test_negative_pads_crop(self):
        check(Term("Pad", fed([1, 2, 3]), [-1, 1]), [2, 3, 0])


class TestNothing:
    def test_product_over_an_empty_axis_is_zero(self):
        check(fed(np.ones((2, 0))) @ fed(np.ones((0, 3))), np.zeros((2, 3)))

    @pytest.mark.parametrize(("name", "identity"), [("Sum", 0), ("Prod", 1), ("Max", -np.inf), ("LogSumExp", -np.inf)])
    def test_reduction_of_nothing(self, name, identity):
        check(Term(f"Reduce{name}", fed([]), keepdims=0), identity)

    def test_empty_batch(self):
        x = Term("Conv", fed(np.ones((0, 2, 4))), floats(3, 2, 2))
        check(Term("Softmax", Term("Relu", x)), np.ones((0, 3, 3)))

    def test_scalars_stay_scalars(self):
        check(Term("Sqrt", Term("Gather", fed([1, 4]), np.int64(1))) + 1, 3)

    def test_loop_that_never_runs(self):
        def port(name, element_type, shape):
            return helper.make_tensor_value_info(name, element_type, shape)

        more = port("more", TensorProto.BOOL, [])
        old, new, row = (port(name, TensorProto.FLOAT, [2]) for name in ("old", "new", "row"))
        nodes = [node("Neg", ["old"], ["new"]), node("Abs", ["old"], ["row"])]
        body = helper.make_graph(nodes, "body", [port("i", TensorProto.INT64, []), more, old], [more, new, row])
        feeds = {"count": ints(0), "x": floats(2)}
        model = build([node("Loop", ["count", "", "x"], ["y", "rows"], body=body)], feeds)
        assert_gives(model, feeds, feeds["x"], floats(0, 2))


@pytest.mark.parametrize(
    ("op_type", "operands", "expected"),
    [
        ("Add", [2], [BIG + 2]),
        ("Div", [-1], [-BIG]),
        ("Mod", [2], [1]),
        ("Pow", [[1, 1]], [BIG, BIG]),
        ("Max", [BIG - 1], [BIG]),
        ("Clip", [0, BIG + 2], [BIG]),
        ("MatMul", [[1]], BIG),
        ("CumSum", [0], [BIG]),
        ("Pad", [[0, 1], BIG + 2], [BIG, BIG + 2]),
        *[(f"Reduce{name}", [], [BIG]) for name in ("Sum", "Mean", "Max", "Prod", "L1")],
    ],
)
def test_int64_never_passes_through_floats(op_type, operands, expected):
    check(Term(op_type, fed([BIG], np.int64), *operands), expected, np.int64)


def test_range_of_large_integers():
    check(Term("Range", fed(BIG, np.int64), BIG + 3, 2), [BIG, BIG + 2], np.int64)


class TestTies:
    def test_round_to_even(self):
        check(Term("Round", fed([0.5, 1.5, 2.5, -2.5])), [0, 2, 2, -2])

    def test_quantisation_rounds_before_it_adds_the_zero_point(self):
        check(Term("QuantizeLinear", fed([0.5, 1.5, 2.5]), 1, np.uint8(1)), [1, 3, 3], np.uint8)

    def test_integer_division_truncates(self):
        check(fed([-7, 7], np.int32) / 2, [-3, 3], np.int32)

    @pytest.mark.parametrize(("mode", "expected"), [("round_prefer_floor", [0, 2]), ("round_prefer_ceil", [1, 3])])
    def test_nearest_resize(self, mode, expected):
        check(Term("Resize", fed(range(4)), None, None, [2], nearest_mode=mode), expected)

    def test_half_pixel_offsets(self):
        check(Term("Resize", fed([0, 4]), None, None, [4], mode="linear"), [0, 1, 3, 4])

    def test_first_of_equal_maxima_wins(self):
        check(Term("ArgMax", fed([1, 3, 3])), [1], np.int64)


class TestOldOpsets:
    @pytest.mark.parametrize(("opset", "share"), [(11, 1 / 4), (13, 1 / 2)])
    def test_softmax_flattened_its_axes(self, opset, share):
        check(Term("Softmax", fed(np.ones((1, 2, 2))), axis=1), np.full((1, 2, 2), share), opset=opset)

    def test_resize_had_no_half_pixel_offset(self):
        check(Term("Resize", fed([0, 4]), np.float32([2]), mode="linear"), [0, 2, 4, 4], opset=10)

    def test_clip_had_attributes(self):
        check(Term("Clip", fed([-3, 3]), max=1.0), [-3, 1], opset=10)

    def test_group_normalisation_had_one_scale_for_each_group(self):
        norm = Term(
            "GroupNormalization", fed([[[1], [3]]]), np.float32([2]), np.float32([1]), num_groups=1, epsilon=0.0
        )
        check(norm, [[[-1], [3]]], opset=18)
