"""One case for each kind of fault in an operator that the fuzzer has found."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from arrayort import errors
from arrayort.array.dtypes import BFLOAT16, FLOAT32, STRING
from arrayort.ops import registry
from arrayort.ops.contrib.input_types import check_input_types
from arrayort.ops.training import TRAINING_DOMAIN
from tests.declared import assert_both_raise, load
from tests.ops.contrib.harness import DOMAIN, check, check_refused, one_node, run, with_contrib
from tests.product.fuzzing.fuzz import contradicts_inference
from tests.support import build, floats, node, onnxruntime, session

PEER_SCHEMAS = {s.name: s for s in onnxruntime.capi._pybind_state.get_all_operator_schema() if s.domain == DOMAIN}
CONTRIB = [name for domain, name in registry.registered() if domain == DOMAIN]


def dtype_named(text):
    return helper.tensor_dtype_to_np_dtype(getattr(TensorProto, text[len("tensor(") : -1].upper()))


@pytest.mark.parametrize("op_type", sorted(set(CONTRIB) & PEER_SCHEMAS.keys() - {"QLinearConcat", "GridSample"}))
def test_inputs_without_a_schema_take_every_type_that_the_peer_allows_and_not_all(op_type):
    formals = PEER_SCHEMAS[op_type].inputs
    for variable, texts in {formal.typeStr: formal.types for formal in formals}.items():
        for dtype in map(dtype_named, texts):
            check_input_types(DOMAIN, op_type, [dtype if formal.typeStr == variable else None for formal in formals])
    allowed = list(map(dtype_named, formals[0].types))
    if wrong := [dtype for dtype in (STRING, FLOAT32) if dtype not in allowed]:
        with pytest.raises(errors.InvalidGraph, match="input 0 takes"):
            check_input_types(DOMAIN, op_type, wrong[:1])


@pytest.mark.parametrize(
    ("class_name", "words", "bias"),
    [
        ("Fail", "inputs 0 and 1 must have one type, but are float32 and float64", np.zeros(4)),
        ("InvalidGraph", "input 1 takes floats, not int64", np.zeros(4, np.int64)),
    ],
)
def test_a_wrong_type_without_a_schema(class_name, words, bias):
    proto, _ = one_node("BiasGelu", floats(2, 4), bias)
    assert_both_raise(class_name, ["BiasGelu", words], lambda runtime: load(runtime, proto))


def test_a_sequence_without_a_schema():
    nodes = [node("SequenceConstruct", ["x"], ["s"]), node("Gelu", ["s"], ["y"], domain=DOMAIN)]
    with pytest.raises(errors.InvalidGraph, match=r"Gelu node.*takes tensors, not seq"):
        session(with_contrib(build(nodes, {"x": floats(2)})))


def test_an_omitted_input_among_many():
    proto, _ = one_node("FeatureVectorizer", None, floats(1, 3), domain="ai.onnx.ml", inputdimensions=[3, 3])
    with pytest.raises(errors.InvalidGraph, match=r"FeatureVectorizer node.*input 0.*is missing"):
        session(proto)


def test_an_attention_bias_of_too_few_axes():
    inputs = [*[floats(1, 1, 8)] * 3, None, None, np.int32([0]), np.int32(1), None, None, None, floats()]
    check_refused(errors.ERRORS, "attention_bias", "GroupQueryAttention", *inputs, num_heads=1, kv_num_heads=1)


@pytest.mark.parametrize(
    ("op_type", "states", "attributes"),
    [("Adam", 2, {"beta": 1e30}), ("Adam", 2, {"alpha": 1.0}), ("Adagrad", 1, {"decay_factor": -1 / 64})],
)
def test_an_optimiser_whose_rate_is_not_finite(op_type, states, attributes):
    inputs = np.float32(0.1), np.int64(64), *[np.float32([1, 2])] * (2 + states)
    proto, feeds = one_node(op_type, *inputs, outputs=range(1 + states), domain=TRAINING_DOMAIN, attributes=attributes)
    assert not np.isfinite(session(proto).run(None, feeds)[0]).any()


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_float_that_stands_for_an_integer(number):
    x, given = floats(2), np.float32(number)
    check_refused(errors.InvalidArgument, "depth must be finite", "OneHot", np.int64([0]), given, x, domain="")
    check_refused(errors.InvalidArgument, "bias must be finite", "Shrink", np.int32([1]), domain="", bias=number)
    check_refused(errors.InvalidArgument, "tiles must be finite", "Tile", x, given, np.float32(0), domain="", opset=1)


def test_a_range_whose_count_overflows():
    check_refused(errors.Fail, "but the limit is", "Range", *np.float64([0, 1e300, 1e-300]), domain="")
    assert run("Range", *np.float64([0, 1e300, -1e-300]), domain="")[0].shape == (0,)


def test_too_many_axes_are_added():
    check_refused(errors.Fail, "65 axes", "Unsqueeze", floats(2), np.arange(64), domain="")


def test_a_constant_whose_attribute_has_another_type():
    with pytest.raises(errors.InvalidGraph, match="'value_int' cannot be of type STRING"):
        session(build([node("Constant", [], ["y"], value_int="")], {}))


@pytest.mark.parametrize("op_type", ["ReduceMean", "ArgMax"])
@pytest.mark.parametrize("keepdims", [-1, 2])
def test_keepdims_that_is_neither_0_nor_1(op_type, keepdims):
    check(op_type, floats(2, 3), domain="", keepdims=keepdims)


def test_a_diagonal_that_is_not_square():
    feeds = {"x": floats(3, 1)}
    with pytest.raises(errors.InvalidArgument, match="not square"):
        session(build([node("Einsum", ["x"], ["y"], equation="ii->i")], feeds)).run(None, feeds)


def test_a_region_that_overflows_once_it_is_scaled():
    inputs = floats(1, 1, 2, 2), np.float32([[0, 0, 1e30, 1e30]]), np.int64([0])
    check_refused(errors.InvalidArgument, "must be finite", "RoiAlign", *inputs, domain="", spatial_scale=1e30)


def test_bfloat16_is_not_widened():
    x = floats(2, 2, dtype=BFLOAT16)
    assert run("Clip", x, domain="")[0].dtype == BFLOAT16
    assert run("DynamicQuantizeMatMul", x, np.eye(2, dtype=np.int8), x[0, 0])[0].dtype == BFLOAT16


@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "cause"),
    [
        ("Resize", 10, [floats(2), np.float32(2)], "scales must have rank 1"),
        ("Split", 13, [floats(2), np.int64([[2]])], "split must have rank 1"),
        ("ConvInteger", 13, [np.uint8([[[1]]]), *np.uint8([1, 1, 1])], "rank of at least 3"),
    ],
)
def test_an_undeclared_rank_that_is_wrong(op_type, opset, inputs, cause):
    proto, feeds = one_node(op_type, *inputs, domain="", opset=opset)
    for info in proto.graph.input:
        info.type.tensor_type.ClearField("shape")
    with pytest.raises(errors.Fail, match=cause):
        session(proto).run(None, feeds)


def test_a_function_body_that_does_not_check_what_its_schema_assumes():
    nothing, state = floats(1, 0, 2), floats(1, 1, 7, 2)
    attributes = {"kv_num_heads": 1, "q_num_heads": 1, "update_rule": "linear"}
    proto, feeds = one_node("LinearAttention", *[nothing] * 3, state, outputs=(0, 1), domain="", opset=29, **attributes)
    proto.graph.input[-1].type.tensor_type.ClearField("shape")
    assert not contradicts_inference(proto, session(proto).run(None, feeds))


def test_strings_cannot_be_interpolated():
    x = np.array([[["a", "b"]]], object)
    check_refused(errors.NotImplemented, "mode 'nearest'", "GridSample", x, floats(1, 2, 1), domain="")


def test_an_empty_list_of_strides_says_nothing_of_the_rank():
    feeds = {"x": floats(1, 5, 5), "image": np.int64([5, 5]), "block": np.int64([1, 5])}
    proto = build([node("Col2Im", list(feeds), ["y"])], feeds)
    proto.graph.node[0].attribute.add(name="strides", type=AttributeProto.INTS)
    assert not contradicts_inference(proto, session(proto).run(None, feeds))


@pytest.mark.parametrize(("dtype", "alpha", "expected"), [(np.uint32, -1.0, 2**32 - 6), (np.int64, 2.0**70, 0)])
def test_a_factor_beyond_its_integer_type_wraps(dtype, alpha, expected):
    assert run("Gemm", dtype([[2]]), dtype([[3]]), domain="", alpha=alpha)[0].tolist() == [[expected]]


def test_packed_weights_of_a_shape_that_no_array_can_have():
    settings = {"domain": "", "opset": 29, "format": "gguf:q4_1", "shape": [0, 2**31, 2**62]}
    check_refused(errors.Fail, "even for an empty tensor", "DequantizePacked", np.uint8([]), **settings)
