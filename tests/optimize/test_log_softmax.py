import pytest

from tests.ops.flow_models import parsed
from tests.optimize.terms import checked_op_types
from tests.support import floats


@pytest.mark.parametrize(
    ("peak", "total", "keepdims", "fused"),
    [
        ([1], [1], 1, True),
        ([-2], [-2], 1, True),
        ([0], [1], 1, False),
        ([0, 1], [0, 1], 1, False),
        ([1], [1], 0, False),
    ],
)
def test_only_reductions_along_one_kept_axis_are_fused(peak, total, keepdims, fused):
    model = parsed(f"""(float[n, n] x) => (float[] y) {{
        a = Constant<value_ints = {peak}>()  b = Constant<value_ints = {total}>()
        m = ReduceMax(x, a)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum<keepdims = {keepdims}>(e, b)
        l = Log(s)  y = Sub(d, l)
    }}""")
    assert (checked_op_types(model, {"x": floats(4, 4)}) == ["LogSoftmax"]) == fused
