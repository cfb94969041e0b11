"""Users' operators compile as ours do, and what cannot be traced says why."""

import ast
from pathlib import Path

import numpy as np

from arrayort import custom_op
from arrayort.compiler.region import Region
from arrayort.eps import cpu
from arrayort.eps.cpu.staging import jit
from tests.eps.cpu.harness import kernels_of, model_of
from tests.eps.cpu.test_cycles import parsed
from tests.support import assert_same, floats, node, session

DOMAIN = "org.example.compiled"
X, W = floats(9, 40), floats(40, 40)


@custom_op("UnitRows", domain=DOMAIN)
def unit_rows(xp, x):
    return x / xp.sqrt((x * x).sum(-1, keepdims=True))


@custom_op("Cubed", domain=DOMAIN, elementwise=True)
def cubed(xp, x):
    return x * x * x


@custom_op("Flipped", domain=DOMAIN)
def flipped(xp, x):
    return -x if float(x.sum()) < 0 else x


def between_products(op_type):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node(op_type, ["p"], ["q"], domain=DOMAIN)]
    native = session(model_of([*nodes, node("MatMul", ["q", "w"], ["y"])], {"x": X}, {"w": W}))
    return native, native.run(None, {"x": X})


def test_a_custom_operator_that_reduces_is_compiled():
    native, results = between_products("UnitRows")
    assert_same(results, [unit_rows(np, X @ W) @ W], 1e-4, 1e-4)
    assert kernels_of(native) == {"native product", "native reduction"}


def test_an_elementwise_custom_operator_joins_the_product_before_it():
    native, results = between_products("Cubed")
    assert_same(results, [(X @ W) ** 3 @ W], 1e-3, 1e-1)
    assert kernels_of(native) == {"native product"}


def test_one_that_branches_on_a_value_runs_on_numpy_alone_and_says_why():
    native, results = between_products("Flipped")
    assert_same(results, [flipped(np, X @ W) @ W], 1e-4, 1e-3)
    assert kernels_of(native) == {"native product", "numpy"}
    assert "value" in native.explain().details().split("Flipped", 1)[1]


def test_a_loop_that_slices_by_its_counter_is_not_recorded_for_each_iteration(monkeypatch):
    model = parsed("""g (int64 n, float[1,8] first, float[?,8] x) => (float[1,8] y)
      <int64[1] zero = {0}, int64[1] one = {1}> {
      y = Loop(n, , first) <body = step (int64 i, bool go, float[1,8] sum) => (bool again, float[1,8] next) {
        again = Identity(go)  start = Unsqueeze(i, zero)  end = Add(start, one)  row = Slice(x, start, end, zero)
        next = Add(sum, row) }> }""")
    recorded, record, x = [], Region._record, floats(60, 8)
    monkeypatch.setattr(Region, "_record", lambda *arguments: recorded.append(1) or record(*arguments))
    results = session(model).run(None, {"n": np.array(60), "first": x[:1] * 0, "x": x})
    assert_same(results, [x.sum(0, keepdims=True)], 1e-4, 1e-4)
    assert len(recorded) < 10


def test_a_fed_depthwise_filter_compiles_no_kernel_for_a_new_length(monkeypatch):
    def feeds(length):
        return {"x": floats(1, 20, 50), "w": floats(20, 1, length)}

    model = model_of([node("Conv", ["x", "w"], ["y"], group=20)], feeds(3))
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    native, oracle = session(model), session(model, native=False)
    native.run(None, feeds(3))
    monkeypatch.setattr(jit, "link", None)
    for length in (4, 9, 17):
        assert_same(native.run(None, feeds(length)), oracle.run(None, feeds(length)), 1e-4, 1e-4)


def test_the_cpu_provider_reads_no_attribute_and_no_opset():
    trees = [ast.parse(path.read_text()) for path in Path(cpu.__file__).parent.rglob("*.py")]
    read = {part.attr for tree in trees for part in ast.walk(tree) if isinstance(part, ast.Attribute)}
    assert not read & {"attributes", "opset"}
