"""With their definitions taken away, operators run by the function bodies in their schemas."""

import pytest

from arrayort import errors
from arrayort.ops import registry
from tests.ops.flow_models import check, parsed
from tests.support import floats, session


@pytest.fixture
def undefine(monkeypatch):
    return lambda op_type: monkeypatch.setitem(registry._DEFINITIONS, ("", op_type), {})


@pytest.mark.parametrize(
    ("op_type", "call", "opset"),
    [
        ("Selu", "Selu<gamma = 2.0>(x)", 21),
        ("Selu", "Selu(x)", 10),
        ("Clip", 'Clip(x, "", top)', 13),
        ("Softmax", "Softmax<axis = 0>(x)", 18),
    ],
)
def test_a_function_body_serves_in_a_branch_too(undefine, op_type, call, opset):
    undefine(op_type)
    model = parsed(
        f"""(bool c, float[n, 4] x, float top) => (float[] y, float[] z) {{
            y = {call}
            z = If(c) <
                then_branch = g() => (float[] r) {{ r = {call} }},
                else_branch = g() => (float[] r) {{ r = Neg(y) }}>
        }}""",
        opset,
    )
    check(model, c=True, x=floats(3, 4), top=floats())


def test_what_a_function_body_lacks_is_named(undefine):
    undefine("Selu")
    undefine("Exp")
    with pytest.raises(errors.NotImplemented, match=r"Exp \(opset \d+, node 'outer/"):
        session(parsed("(float[2] x) => (float[2] y) { [outer] y = Selu(x) }"))
