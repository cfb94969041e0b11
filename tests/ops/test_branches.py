import numpy as np
import pytest
from onnx import numpy_helper

from arrayort import errors
from tests.ops.flow_models import FALSE, TRUE, check, kernels, parsed
from tests.optimize.terms import op_types, optimized
from tests.support import floats, session

pytestmark = pytest.mark.quick
X = floats(3, 4)
NESTED = """(bool a, bool b, float[n, 4] x) => (float[] y) {
    twice = Add(x, x)
    y = If(a) <
        then_branch = g() => (float[] r) {
            near = Relu(twice)
            r = If(b) <
                then_branch = g() => (float[] s) { s = Mul(near, x) },
                else_branch = g() => (float[] s) { s = ReduceMax<keepdims = 0>(twice) }>
        },
        else_branch = g() => (float[] r) { r = Transpose(x) }>
}"""


def choice(then, otherwise, *, before="", condition="c", inputs="float[n, 4] x"):
    return parsed(f"""(bool c, {inputs}) => (float[] y) {{
        {before}
        [choice] y = If({condition}) <
            then_branch = g() => (float[] r) {{ {then} }}, else_branch = g() => (float[] r) {{ {otherwise} }}>
    }}""")


@pytest.mark.parametrize("a", [False, True])
@pytest.mark.parametrize("b", [False, True])
def test_nested_branches_capture_from_every_level(a, b):
    check(parsed(NESTED), a=a, b=b, x=X)


def test_a_branch_may_return_a_captured_value_twice():
    model = parsed("""(bool c, float[n, 4] x) => (float[] y, float[] z) {
        y, z = If(c) <then_branch = g() => (float[] x, float[] x) {}, else_branch = g() => (float[] x, float[] x) {}>
    }""")
    y, z = session(model).run(None, {"c": TRUE, "x": X})
    assert np.array_equal(y, X) and np.array_equal(z, X)
    assert not (np.shares_memory(y, z) or np.shares_memory(y, X))


def test_a_value_that_only_a_branch_reads_survives_a_fusion():
    parts = "m = ReduceMax(x, axes) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, axes) l = Log(s) p = Sub(d, l)"
    model = choice("r = Add(p, e)", "r = Neg(p)", before=f"axes = Constant<value_ints = [1]>() {parts}")
    check(model, c=True, x=X)


def test_branches_of_different_ranks_leave_the_rank_open():
    model = choice("r = Flatten<axis = 0>(x)", "r = ReduceSum<keepdims = 0>(x)")
    assert optimized(model).outputs["y"].shape is None


@pytest.mark.parametrize(("value", "left"), [(0, "Neg"), (1, "Relu")])
def test_a_constant_condition_is_inlined(value, left):
    before = f"k = Constant<value = bool {{{1 - value}}}>() known = Not(k)"
    model = choice("r = Relu(x)", "r = Neg(x)", before=before, condition="known")
    check(model, c=True, x=X)
    assert op_types(optimized(model)) == [left]


def test_folded_outer_weights_are_constants_of_a_native_body():
    model = choice("r = MatMul(x, turned)", "r = Neg(x)", before="turned = Transpose(w)")
    model.graph.initializer.append(numpy_helper.from_array(floats(8, 4), "w"))
    check(model, c=True, x=X)
    (node,) = optimized(model).nodes
    assert {value.name for value in node.inputs} == {"c", "x"}
    assert dict(kernels(model))["MatMul"].startswith("native")


def test_random_bodies_are_neither_merged_nor_folded():
    draw = "g() => (float[] r) { r = RandomNormal<shape = [8]>() }"
    twice = " ".join(f"{name} = If(c) <then_branch = {draw}, else_branch = {draw}>" for name in "yz")
    for head in ("(bool c) => (float[] y, float[] z) {", "() => (float[] y, float[] z) <bool c = {1}> {"):
        model = session(parsed(f"{head} {twice} }}"))
        feeds = {port.name: TRUE for port in model.get_inputs()}
        draws = [*model.run(None, feeds), *model.run(None, feeds)]
        assert len({y.tobytes() for y in draws}) == 4


def test_shapes_that_fit_only_one_branch_fail_when_the_other_runs():
    model = choice("[inner] r = MatMul(x, x)", "r = Neg(x)", inputs="float[3, 4] x")
    check(model, [-X], c=False, x=X)
    with pytest.raises(errors.Fail, match="If node 'choice': MatMul node 'inner'"):
        session(model).run(None, {"c": TRUE, "x": X})


@pytest.mark.parametrize(
    ("model", "error", "text"),
    [
        (choice("r = Neg(nowhere)", "r = Neg(x)"), errors.InvalidArgument, "'choice'.*'nowhere'"),
        (choice("r = Neg(y)", "r = Neg(x)"), errors.Fail, "cycle"),
        (choice("r = Shape(x)", "r = Neg(x)"), errors.Fail, r"tensor\(float\) and tensor\(int64\)|int64.*float"),
        (choice("r = Neg(x)", "r = Neg(x)", condition="x"), errors.InvalidGraph, "condition"),
        (choice("[inner] r = Not(x)", "r = Neg(x)"), errors.InvalidGraph, "'choice': Not node 'inner'"),
    ],
)
def test_bad_branches(model, error, text):
    with pytest.raises(error, match=text):
        session(model)


def test_a_function_passes_its_attributes_and_inputs_into_branches():
    model = parsed("""(bool c, float[n, 4] x) => (float[] y) {
        h = local.Leak<slope = 0.5>(c, x)
        y = local.Leak<slope = 3.0>(c, h)
    }
    <domain: "local", opset_import: ["": 21]>
    Leak<slope>(flag, a) => (b) {
        b = If(flag) <
            then_branch = g() => (float[] x) { x = LeakyRelu<alpha: float = @slope>(a) },
            else_branch = g() => (float[] x) { x = Exp(a) }>
    }""")
    check(model, [np.where(X < 0, X * 1.5, X)], c=TRUE, x=X)
    check(model, [np.exp(np.exp(X))], c=FALSE, x=X)
