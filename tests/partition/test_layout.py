"""Converting to NHWC, and the transposes that are left."""

import numpy as np
import pytest

from arrayort import DataLayout
from arrayort.ops.registry import registered, traits_of
from arrayort.ops.traits import Trait
from tests.eps.lab import CPU, Lab, added_transposes, by_name, open_session, taking
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

FEEDS = {"x": floats(2, 4, 6, 8)}
SCALES, HALF = np.float32([0.5, 1, 2, 4]), np.float32(0.5)


def converted(nodes, weights=None, *, feeds=FEEDS, opset=20, outputs=None, lab=None, native=False):
    model = build(nodes, feeds, weights, opset=opset, outputs=outputs)
    opened = open_session(model, lab or Lab(nhwc=True), native=native)
    assert_same(opened.run(None, feeds), session(model, native=False, optimize=False).run(None, feeds), atol=1e-5)
    return opened


def pool(source, result, size=(1, 1)):
    return node("MaxPool", [source], [result], result, kernel_shape=size)


def operator(op_type, *inputs, outputs=("y",), **attributes):
    """An input that is no name becomes a weight."""
    weights = {f"{outputs[0]}{at}": x for at, x in enumerate(inputs) if not isinstance(x, str)}
    names = [x if isinstance(x, str) else f"{outputs[0]}{at}" for at, x in enumerate(inputs)]
    return [node(op_type, names, outputs, outputs[0], **attributes)], weights


def joined(*parts):
    return [each for nodes, _ in parts for each in nodes], {k: w for _, weights in parts for k, w in weights.items()}


def test_default_is_an_alias():
    assert DataLayout.DEFAULT is DataLayout.NCHW
    assert list(DataLayout) == [DataLayout.NCHW, DataLayout.NHWC]


BYTES = operator("Cast", "x", outputs=["q"], to=3)
UNIT = HALF, np.int8(0)
BOXES = np.float32([[0, 1, 1, 4, 5]])
SENSITIVE = [
    operator("Conv", "x", floats(5, 4, 3, 2), floats(5)),
    operator("ConvTranspose", "x", floats(4, 5, 3, 2)),
    operator("DeformConv", "x", floats(5, 4, 1, 1), floats(2, 2, 6, 8)),
    joined(BYTES, operator("ConvInteger", "q", np.ones((5, 4, 1, 2), np.int8))),
    joined(BYTES, operator("QLinearConv", "q", *UNIT, np.ones((5, 4, 1, 2), np.int8), *UNIT, *UNIT)),
    *(operator(name, "x", kernel_shape=[2, 3]) for name in ("AveragePool", "LpPool")),
    operator("MaxPool", "x", outputs=["y", "indices"], kernel_shape=[2, 3]),
    operator("MaxUnpool", "x", np.arange(384).reshape(2, 4, 6, 8) * 2, kernel_shape=[1, 2], strides=[1, 2]),
    *(operator(f"Global{name}Pool", "x") for name in ("Average", "Lp", "Max")),
    operator("BatchNormalization", "x", *[SCALES] * 4),
    operator("GroupNormalization", "x", SCALES, SCALES, num_groups=2),
    operator("InstanceNormalization", "x", SCALES, SCALES),
    operator("LRN", "x", size=3),
    *(operator(name, "x", blocksize=2) for name in ("DepthToSpace", "SpaceToDepth")),
    operator("GridSample", "x", floats(2, 3, 5, 2)),
    operator("GridSample", "x", floats(2, 3, 5, 2), domain="com.microsoft"),
    operator("FusedConv", "x", floats(5, 4, 3, 2), activation="Relu", domain="com.microsoft"),
    joined(BYTES, operator("QLinearAveragePool", "q", *UNIT, *UNIT, kernel_shape=[2, 2], domain="com.microsoft")),
    joined(BYTES, operator("QLinearGlobalAveragePool", "q", *UNIT, *UNIT, domain="com.microsoft")),
    operator("Resize", "x", "", np.float32([1, 1, 2, 0.5])),
    operator("Upsample", "x", np.float32([1, 1, 2, 3])),
    operator("MaxRoiPool", "x", BOXES, pooled_shape=[2, 3]),
    operator("RoiAlign", "x", BOXES[:, 1:], [1], output_height=2, output_width=3),
]


def test_every_sensitive_operator_has_a_case():
    marked = {operator for operator in registered() if Trait.LAYOUT_SENSITIVE in traits_of(*operator)}
    assert {(nodes[-1].domain, nodes[-1].op_type) for nodes, _ in SENSITIVE} == marked


@pytest.mark.parametrize("case", SENSITIVE, ids=lambda case: case[0][-1].op_type)
def test_a_sensitive_operator_is_converted(case):
    opened = converted(*case, opset=9 if case[0][-1].op_type == "Upsample" else 21)
    assert by_name(opened)["y"]["layout"] == "NHWC"
    assert len(added_transposes(opened)) == 2


@pytest.mark.parametrize("shape", [(2, 4, 6), (2, 4, 3, 5, 6)])
def test_any_number_of_spatial_axes_converts(shape):
    opened = converted([pool("x", "y", [2] * (len(shape) - 2))], feeds={"x": floats(*shape)})
    assert by_name(opened)["y"]["layout"] == "NHWC"


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({}, ["p"]),
        ({"MaxPool": False}, []),
        ({"Softmax": True}, ["p", "y"]),
        ({"MaxPool": False, "Softmax": True}, ["y"]),
    ],
)
def test_the_provider_answers_or_leaves_it_to_the_list(answers, expected):
    opened = converted(
        [pool("x", "p"), node("Softmax", ["p"], ["y"], "y")], lab=(lab := Lab(nhwc=True, answer=answers.get))
    )
    assert [name for name, entry in by_name(opened).items() if entry["layout"] == "NHWC"] == expected
    assert lab.questions == [("", "MaxPool", DataLayout.NHWC), ("", "Softmax", DataLayout.NHWC)]


def test_nothing_is_converted_for_nchw_or_for_a_provider_that_would_not_take_it():
    for lab in (Lab(answer=lambda _: True), Lab(taking("Relu"), name="Other", nhwc=True)):
        assert added_transposes(converted([pool("x", "y")], lab=lab)) == []
        assert lab.questions == []


@pytest.mark.parametrize("native", [False, True])
def test_a_node_that_is_converted_and_then_declined_runs_on_the_cpu(native):
    offers = []

    def fickle(offer, devices):
        offers.append(offer)
        return taking()(offer, devices) if len(offers) == 1 else []

    nodes = [pool("x", "p"), node("Add", ["p", "x"], ["s"]), node("Softmax", ["s"], ["y"], "y", axis=1)]
    opened = converted(nodes, lab=Lab(fickle, nhwc=True, answer=lambda _: True), native=native)
    assert {entry["provider"] for entry in by_name(opened).values()} == {CPU}


def between(op_type, *inputs, outputs=("b",), **attributes):
    return operator(op_type, "a", *inputs, outputs=outputs, **attributes)


BLIND = {
    "unary": between("Tanh"),
    "twice": between("Mul", "a"),
    "input": between("Add", "x"),
    "channels": between("Add", floats(4, 1, 1)),
    "columns": between("Add", floats(8)),
    "scalars": between("Clip", -HALF, HALF),
    "identity": between("Identity"),
    "concat": between("Concat", "x", "a", axis=1),
    "concat-constant": between("Concat", floats(2, 4, 6, 1), axis=-1),
    "split": between("Split", [1, 3], outputs=["b", "unused"], axis=1),
    "slice": between("Slice", [1, 5], [3, 0], [1, -1], [1, -2]),
    "pad": between("Pad", [0, 1, 2, 3, 0, 0, 1, 2], mode="reflect"),
    "pad-axes": between("Pad", [1, 2, 3, 0], HALF, [1, -1]),
    "reduce": between("ReduceMean", [1, -1]),
    "per-tensor": joined(
        between("QuantizeLinear", HALF, outputs=["q"]), operator("DequantizeLinear", "q", HALF, outputs=["b"])
    ),
    "per-channel": joined(
        between("QuantizeLinear", SCALES, outputs=["q"]), operator("DequantizeLinear", "q", SCALES, outputs=["b"])
    ),
}
OLDER = {
    "reduce-attribute": between("ReduceMax", axes=[2]),
    "split-attribute": between("Split", outputs=["b", "c"], axis=2),
}
OPAQUE = {
    "softmax": between("Softmax", axis=1),
    "product": between("MatMul", floats(8, 3)),
    "reduce-all": between("ReduceSum"),
    "slice-without-axes": between("Slice", [0, 1], [2, 3]),
    "blocks": between("QuantizeLinear", np.ones((2, 2, 6, 8), np.float32), block_size=2),
}


@pytest.mark.parametrize("name", [*BLIND, *OLDER, *OPAQUE])
def test_transposes_cancel_through_blind_operators_only(name):
    nodes, weights = (BLIND | OLDER | OPAQUE)[name]
    opened = converted([pool("x", "a"), *nodes, pool("b", "y")], weights, opset=11 if name in OLDER else 21)
    assert len(added_transposes(opened)) == (4 if name in OPAQUE else 2)


def test_a_broadcast_input_of_lower_rank_is_widened():
    nodes = [pool("x", "a"), node("Add", ["a", "z"], ["b"]), pool("b", "y")]
    opened = converted(nodes, feeds=FEEDS | {"z": floats(4, 1, 8)})
    assert [entry["op_type"] for entry in opened.explain().to_dict()["added"]].count("Unsqueeze") == 1


@pytest.mark.parametrize("bounds", [{}, {"start": 1}, {"start": -3, "end": -1}])
def test_a_shape_needs_no_transpose(bounds):
    nodes = [pool("x", "a", (2, 2)), node("Shape", ["a"], ["sizes"], **bounds), pool("a", "y")]
    assert len(added_transposes(converted(nodes, outputs=["y", "sizes"]))) == 2


def test_an_intermediate_that_is_an_output_keeps_its_layout():
    assert len(added_transposes(converted([pool("x", "a"), pool("a", "y", (2, 2))], outputs=["a", "y"]))) == 3


def test_a_model_that_is_nhwc_already_loses_its_transposes():
    def wrapped(source, result):
        first = node("Transpose", [source], [f"{result}1"], f"{result}-in", perm=[0, 3, 1, 2])
        last = node("Transpose", [f"{result}2"], [result], f"{result}-out", perm=[0, 2, 3, 1])
        return [first, pool(f"{result}1", f"{result}2", (2, 2)), last]

    opened = converted([*wrapped("x", "a"), node("Relu", ["a"], ["b"]), *wrapped("b", "y")])
    assert added_transposes(opened) == []
    fates = {(e["fate"], *e["rules"]) for e in by_name(opened).values() if e["op_type"] == "Transpose"}
    assert fates == {("removed", "LayoutConversion")}


def test_a_transpose_of_the_model_is_composed_with_an_added_one():
    before, after = (node("Transpose", [x], [y], y, perm=[0, 1, 3, 2]) for x, y in ("xa", "by"))
    opened = converted([before, pool("a", "b", (2, 3)), after])
    assert len(added_transposes(opened)) == 1
    assert [by_name(opened)[name]["fate"] for name in "ay"] == ["removed", "kept"]


@pytest.mark.parametrize("native", [False, True])
def test_the_native_path_gets_nhwc_through_the_same_hook(native):
    model = build([node("Conv", ["x", "w"], ["c"], "conv"), pool("c", "y")], FEEDS, {"w": floats(4, 4, 3, 3)})
    opened = session(model, native=native)
    assert by_name(opened)["conv"]["layout"] == ("NHWC" if native else "NCHW")
    assert len(added_transposes(opened)) == 2 * native
