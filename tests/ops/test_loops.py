import threading

import numpy as np
import pytest

import arrayort
from arrayort import errors
from tests.ops.flow_models import check, parsed
from tests.optimize.terms import optimized
from tests.support import floats, session

X = floats(3, 4)


def loop(body, *, limits="m, c", inputs="float[?, ?] x", leading="int64 i, bool go", condition="Identity(go)"):
    return parsed(f"""(int64 m, bool c, {inputs}) => (float[] last, float[] all) {{
        [loop] last, all = Loop({limits}, x) <body = g({leading}, float[] v) => (bool on, float[] next, float[] row) {{
            two = Constant<value_int = 2>()
            on = {condition}
            {body}
        }}>
    }}""")


DOUBLING = "next = Add(v, v) row = Mul(v, x)"


@pytest.mark.parametrize("limits", ["m, c", '"", c', '"", ""'])
@pytest.mark.parametrize("m", [1, 2, 2**63 - 1])
def test_either_limit_ends_a_loop(limits, m):
    check(loop(DOUBLING, limits=limits, condition="Less(i, two)"), m=m, c=True, x=X)


def test_a_counted_loop_without_a_condition_ignores_its_body():
    model = loop(DOUBLING, limits='m, ""', condition="Less(i, two)")
    check(model, [X * 32, np.stack([X * X * 2**i for i in range(5)])], m=5, c=True, x=X)


@pytest.mark.parametrize(("m", "c"), [(0, True), (-1, True), (3, False)])
@pytest.mark.parametrize(("row", "shape"), [("Mul(v, v)", (3, 4)), ("Transpose(x)", (4, 3)), ("Shape(v)", (2,))])
def test_a_loop_that_never_runs_gives_empty_rows_of_the_right_shape(m, c, row, shape):
    model = loop(f"next = Neg(v) r = {row} row = Cast<to = 1>(r)")
    check(model, [X, np.zeros((0, *shape), np.float32)], m=m, c=c, x=X)


@pytest.mark.parametrize("step", ["Concat<axis = 0>(v, x)", "Transpose(v)", "Unsqueeze(v, zero)"])
def test_carried_values_may_change_shape(step):
    body = f"zero = Constant<value_ints = [0]>() next = {step} size = Size(v) row = Cast<to = 1>(size)"
    model = loop(body, inputs="float[3, 4] x")
    check(model, m=3, c=True, x=X)
    assert optimized(model).outputs["last"].shape == {"C": (None, 4), "T": (None, None), "U": None}[step[0]]


def test_a_body_may_take_its_counter_as_a_vector():
    model = loop("next = Neg(v) row = Cast<to = 1>(i)", leading="int64[1] i, bool go")
    check(model, m=3, c=True, x=X)


def test_nested_loops_see_the_outer_counter():
    inner = "g(int64 j, bool b, float[] u) => (bool d, float[] w) { d = Identity(b) k = Cast<to = 1>(i) w = Add(u, k) }"
    check(loop(f"next = Loop(i, go, v) <body = {inner}> row = Relu(next)"), m=4, c=True, x=X)


def test_rows_of_different_shapes_are_refused():
    with pytest.raises(errors.Fail, match=r"'loop'.*\[3, 4\] and \[4, 3\]"):
        check(loop("next = Transpose(v) row = Neg(v)"), [], m=2, c=True, x=X)


def test_an_endless_loop_loads_and_can_be_terminated():
    model = parsed("""() => (float y) <float x = {1}, bool c = {1}> {
        y = Loop("", c, x) <body = g(int64 i, bool go, float v) => (bool go, float v) {}>
    }""")
    options = arrayort.RunOptions()
    endless = session(model)
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail, match="terminate"):
        endless.run(None, {}, options)


def scan(attributes, *, lens="", opset=21):
    return parsed(
        f"""(float[] s, float[] x, float[] z {", int64[?] lens" * ("lens" in lens)}) => (float[] last, float[] all) {{
            last, all = Scan({lens} s, x, z) <num_scan_inputs = 2, {attributes}
                body = g(float[2] v, float[2] a, float[2] b) => (float[2] next, float[2] row) {{
                    p = Mul(v, a) next = Add(p, b) row = Tanh(next)
                }}>
        }}""",
        opset,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        "scan_input_axes = [1, -2], scan_input_directions = [1, 0],",
        "scan_output_axes = [-1], scan_output_directions = [1],",
    ],
)
def test_scan(attributes):
    x = floats(2, 5) if "input_axes" in attributes else floats(5, 2)
    check(scan(attributes), s=floats(2), x=x, z=floats(5, 2, seed=1))


def test_scan_over_nothing():
    s = floats(2)
    check(scan("scan_output_axes = [1],"), [s, floats(2, 0)], s=s, x=floats(0, 2), z=floats(0, 2))


def test_scan_needs_inputs_of_one_length():
    with pytest.raises(errors.Fail, match=r"\[5, 4\]"):
        check(scan(""), [], s=floats(2), x=floats(5, 2), z=floats(4, 2))


@pytest.mark.parametrize("directions", ["", "directions = [1, 0],"])
def test_batched_scan(directions):
    feeds = {"s": floats(3, 2), "x": floats(3, 4, 2), "z": floats(3, 4, 2, seed=1)}
    check(scan(directions, lens='"",', opset=8), **feeds)
    check(scan(directions, lens="lens,", opset=8), lens=np.array([4, 1, 3]), **feeds)
