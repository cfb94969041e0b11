"""Operators that users define."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from arrayort import custom_op
from arrayort.eps import ArrayProvider
from arrayort.errors import Fail, InvalidGraph, NotImplemented
from tests.eps.cuda.stand_in.installing import installed as cupy_stand_in
from tests.eps.lab import Lab, added_transposes, by_name, open_session
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

DOMAIN = "com.example"
X = floats(2, 4, 3, 5)
FEEDS = {"x": X}


def ours(op_type, inputs=("x",), outputs=("y",), **attributes):
    return node(op_type, inputs, outputs, "ours", domain=DOMAIN, **attributes)


def model_of(*nodes, weights=None, version=1, declared=None, feeds=FEEDS):
    model = build(nodes, feeds, weights)
    model.opset_import.append(helper.make_opsetid(DOMAIN, version))
    if declared:
        model.graph.output[0].type.tensor_type.elem_type = declared
    return model


def run(*nodes, **keywords):
    return session(model_of(*nodes, **keywords)).run(None, FEEDS)


def test_it_runs_on_every_provider_with_that_providers_module():
    modules = []

    @custom_op("Centre", domain=DOMAIN)
    def centre(xp, x, *, axis=0):
        modules.append(xp)
        return xp.tanh(x - x.mean(axis, keepdims=True))

    provider, (plain := Lab(name="Plain", count=0)).create_provider = ArrayProvider(np), lambda *_: provider
    model, expected = model_of(ours("Centre", axis=1)), [np.tanh(X - X.mean(1, keepdims=True))]
    for opened in (
        session(model),
        session(model, native=False),
        open_session(model, Lab()),
        open_session(model, plain),
    ):
        assert_same(opened.run(None, FEEDS), expected)
        assert by_name(opened)["ours"]["provider"] == opened.get_providers()[0]
    assert modules[-1].matmul == provider.xp.matmul
    assert_same([centre(np, X, axis=1)], expected)


@pytest.mark.parametrize("elementwise", [False, True])
def test_its_module_has_all_the_names_of_its_library(elementwise):
    @custom_op("Bowl", domain=DOMAIN, elementwise=elementwise)
    def bowl(xp, x):
        return xp.clip(xp.square(x), 0, 1) + xp.ones_like(x, dtype=xp.float32)

    assert_same(run(ours("Bowl")), [bowl(np, X)])


@pytest.mark.parametrize("elementwise", [False, True])
def test_it_runs_on_cuda(elementwise):
    @custom_op("Bowl", domain=DOMAIN, elementwise=elementwise)
    def bowl(xp, x):
        return xp.tanh(x * x) + 1

    with cupy_stand_in(), open_session(model_of(ours("Bowl")), "CUDAExecutionProvider") as opened:
        assert by_name(opened)["ours"]["provider"] == "CUDAExecutionProvider"
        assert_same(opened.run(None, FEEDS), [bowl(np, X)])


@pytest.mark.quick
def test_an_elementwise_one_fuses_and_is_blind_to_layout():
    @custom_op("Damp", domain=DOMAIN, elementwise=True)
    def damp(xp, x, gate, *, rate=1.0):
        return x * xp.exp(-rate * xp.abs(gate))

    weights = {"w": np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1), "gate": floats(4, 1, 1)}
    nodes = (
        node("Conv", ["x", "w"], ["c"]),
        ours("Damp", ["c", "gate"], ["d"], rate=0.5),
        node("Conv", ["d", "w"], ["y"]),
    )
    opened = session(model_of(*nodes, weights=weights))
    assert_same(opened.run(None, FEEDS), [damp(np, X, weights["gate"], rate=0.5)])
    assert by_name(opened)["ours"]["kernel"] == by_name(opened)["Conv_0"]["kernel"] != "numpy"
    assert len(added_transposes(opened)) == 2


def test_an_elementwise_one_that_cannot_be_recorded_runs_on_numpy():
    custom_op("Sinc", domain=DOMAIN, elementwise=True)(lambda xp, x: np.sinc(x))
    assert_same(run(ours("Sinc")), [np.sinc(X)])


@pytest.mark.quick
def test_attributes_of_every_kind_arrive_as_python_values():
    seen = {}

    @custom_op("Look", domain=DOMAIN)
    def look(xp, x, scale=1.0, **others):
        seen.update(others)
        return x * scale

    table = helper.make_tensor("", TensorProto.INT64, [1], [7])
    assert_same(run(ours("Look", scale=2.0, mode="fast", axes=[1, 2], table=table)), [2 * X])
    assert seen == {"mode": "fast", "axes": (1, 2), "table": np.array([7])}


@pytest.mark.quick
def test_several_outputs_optional_inputs_and_host_inputs():
    @custom_op("Halves", domain=DOMAIN, host=["sizes"])
    def halves(xp, x, bias, sizes, *, output_count):
        assert (bias, type(sizes), output_count) == (None, list, 2)
        return [x[: sizes[0]], x[sizes[0] :].argmax(1)]

    opened = session(model_of(ours("Halves", ["x", "", "sizes"], ["y", "z"]), weights={"sizes": [1]}))
    assert [output.type for output in opened.get_outputs()] == ["tensor(float)", "tensor(int64)"]
    assert_same(opened.run(None, FEEDS), [X[:1], X[1:].argmax(1)])


def test_an_infer_rule_spares_the_trial_and_gives_shapes():
    calls = []

    @custom_op("Total", domain=DOMAIN, infer=lambda inputs, attributes: [("float64", inputs[0].shape[:-1])])
    def total(xp, x):
        calls.append(x.shape)
        return x.sum(-1, dtype=np.float64)

    opened = session(model_of(ours("Total")))
    assert (opened.get_outputs()[0].type, len(opened.get_outputs()[0].shape), calls) == ("tensor(double)", 3, [])
    assert_same(opened.run(None, FEEDS), [X.sum(-1, dtype=np.float64)])


def test_a_function_that_refuses_the_trial_still_runs():
    custom_op("Rows", domain=DOMAIN)(lambda xp, x: x.reshape(8, 15))
    results = run(ours("Rows", outputs=["r"]), node("Relu", ["r"], ["y"]), declared=TensorProto.FLOAT)
    assert_same(results, [X.reshape(8, 15).clip(0)])


@pytest.mark.parametrize(
    ("function", "infer", "message"),
    [
        (lambda xp, x: x.astype(np.float64), lambda inputs, _: inputs[0], r"is float64 \[2, 4, 3, 5\], but float32"),
        (lambda xp, x: x[0], lambda inputs, _: inputs, r"is float32 \[4, 3, 5\], but float32 \[None, None, None, None"),
        (lambda xp, x: x if x.shape[1] == 2 else x > 0, None, "is bool .* give custom_op an `infer` rule"),
        (lambda xp, x: None, None, "must be an array, but its function returned None"),
        (lambda xp, x: (), None, "1 outputs, but its function returned 0"),
        (lambda xp, x: x[9], None, "IndexError"),
    ],
)
def test_a_wrong_result_never_reaches_the_next_kernel(function, infer, message):
    custom_op("Wrong", domain=DOMAIN, infer=infer)(function)
    with pytest.raises(Fail, match=f"Wrong node 'ours': .*{message}"):
        run(ours("Wrong", outputs=["w"]), node("Relu", ["w"], ["y"]), declared=TensorProto.FLOAT)


def test_a_node_that_does_not_fit_the_function_is_refused_at_load():
    custom_op("Scale", domain=DOMAIN, elementwise=True)(lambda xp, x, *, by: x * by)
    for wrong, error, message in [
        (ours("Scale"), InvalidGraph, "by"),
        (ours("Scale", ["x", "x"], by=2.0), InvalidGraph, "ours"),
        (ours("Scale", outputs=["y", "z"], by=2.0), InvalidGraph, "one output"),
        (ours("Scale", by=2.0, bias=1.0), NotImplemented, "'bias'"),
        (ours("Other"), Fail, "unknown custom operators"),
    ]:
        with pytest.raises(error, match=message):
            session(model_of(wrong))


@pytest.mark.parametrize("elementwise", [False, True])
def test_a_new_definition_serves_new_sessions_only(elementwise):
    opened = []
    for factor in (2, 3):
        custom_op("Scale", domain=DOMAIN, elementwise=elementwise)(lambda xp, x, factor=factor: x * factor)
        opened.append(session(model_of(ours("Scale"))))
    assert_same([each.run(None, FEEDS)[0] for each in opened], [2 * X, 3 * X])


def test_the_newest_version_that_is_not_above_the_models_wins():
    custom_op("Scale", domain=DOMAIN)(lambda xp, x: x * 1)
    custom_op("Scale", domain=DOMAIN, since=3)(lambda xp, x: x * 3)
    assert_same([run(ours("Scale"), version=version)[0] for version in (2, 3, 4)], [X, 3 * X, 3 * X])


def test_a_random_one_is_never_folded_or_merged():
    custom_op("Noise", domain=DOMAIN, random=True)(lambda xp, like: xp.random_normal(like.shape, like.dtype, None))
    nodes = ours("Noise", ["w"], ["a"]), ours("Noise", ["w"], ["b"]), node("Sub", ["a", "b"], ["y"])
    opened = session(model_of(*nodes, weights={"w": floats(9)}), native=False)
    first, second = (opened.run(None, FEEDS)[0] for _ in range(2))
    assert first.any()
    assert (first != second).any()


def test_a_host_only_one_may_use_strings():
    custom_op("Length", domain=DOMAIN, host_only=True)(lambda xp, x: np.vectorize(len, "l")(x))
    feeds = {"x": np.array(["a", "abc"], object)}
    assert session(model_of(ours("Length"), feeds=feeds)).run(None, feeds)[0].tolist() == [1, 3]


@pytest.mark.parametrize("op_type", ["Identity", "Transpose", "Softmax", "Shape", "MaxPool", "Constant", "If"])
def test_a_standard_name_in_another_domain_is_another_operator(op_type):
    custom_op(op_type, domain=DOMAIN, infer=lambda inputs, _: inputs)(lambda xp, x: x + 1)
    assert_same(run(ours(op_type)), [X + 1])


@pytest.mark.parametrize(
    ("op_type", "domain"),
    [("Relu", ""), ("Relu", "ai.onnx"), ("Constant", ""), ("Attention", "com.microsoft"), ("New", "arrayort")],
)
def test_a_built_in_operator_cannot_be_replaced(op_type, domain):
    with pytest.raises(ValueError, match="is reserved"):
        custom_op(op_type, domain=domain, since=99)


def test_mistakes_in_a_definition_are_refused_at_once():
    with pytest.raises(TypeError, match="must be `xp`"):
        custom_op("A", domain=DOMAIN)(lambda x: x)
    with pytest.raises(ValueError, match=r"some of the inputs \['x'\]"):
        custom_op("A", domain=DOMAIN, host=["axes"])(lambda xp, x: x)
    with pytest.raises(ValueError, match="cannot be random"):
        custom_op("A", domain=DOMAIN, elementwise=True, random=True)
    with pytest.raises(ValueError, match="since must be"):
        custom_op("A", domain=DOMAIN, since=0)
