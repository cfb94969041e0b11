"""The option that rounds the weights of products to bfloat16."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import arrayort
from arrayort.eps.cpu.kernels import arithmetic
from arrayort.eps.cpu.overrides import matmul
from arrayort.eps.cpu.staging.target import host_target
from tests.eps.cpu.guards import guarded_buffers
from tests.support import assert_same, build, floats, node, session

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("each_target")]


def rounded(x):
    return x.astype(bfloat16).astype(np.float32)


def run_narrow(nodes, feeds, weights):
    with guarded_buffers(at_end=True):
        providers = [("CPUExecutionProvider", {"precision": "bfloat16"})]
        return arrayort.InferenceSession(build(nodes, feeds, weights), providers=providers).run(None, feeds)


def simulated_dot(a, b, sums):
    for half in (lambda word: word << 16, lambda word: word & -0x10000):
        sums = half(a).bitcast("float").fma(half(b).bitcast("float"), sums)
    return sums


@pytest.mark.parametrize("simulate_dot", [False, True])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (13, 37, 70), (50, 300, 24)])
def test_a_product_is_that_of_the_rounded_operands(rows, depth, columns, simulate_dot, monkeypatch):
    if simulate_dot:
        monkeypatch.setattr(matmul, "has_bfloat16_dot", lambda target: True)
        monkeypatch.setattr(matmul, "BFLOAT16_PAIRS", arithmetic.BFLOAT16_PAIRS._replace(multiply_add=simulated_dot))
    a, b = floats(rows, depth), floats(depth, columns, seed=1)
    b[0, -1] = np.nan if columns > 1 else 1
    left = rounded(a) if matmul.has_bfloat16_dot(host_target()) else a
    assert_same(run_narrow([node("MatMul", ["a", "b"], ["y"])], {"a": a}, {"b": b}), [left @ rounded(b)], 1e-4, 1e-4)


def test_a_convolution_is_that_of_the_rounded_filters():
    nodes, feeds, w = [node("Conv", ["x", "w"], ["y"])], {"x": floats(2, 5, 9, 9)}, floats(19, 5, 3, 3)
    expected = session(build(nodes, feeds, {"w": rounded(w)}), native=False).run(None, feeds)
    assert_same(run_narrow(nodes, feeds, {"w": w}), expected, 1e-4, 1e-4)


def test_fed_operands_are_not_rounded():
    feeds = {"a": floats(4, 9), "b": floats(9, 5)}
    assert_same(run_narrow([node("MatMul", ["a", "b"], ["y"])], feeds, {}), [feeds["a"] @ feeds["b"]])


def test_an_unknown_precision_is_refused():
    model = build([node("Relu", ["x"], ["y"])], {"x": floats(1)})
    with pytest.raises(arrayort.errors.InvalidArgument, match="'float32' or 'bfloat16', not 'half'"):
        arrayort.InferenceSession(model, providers=[("CPUExecutionProvider", {"precision": "half"})])
