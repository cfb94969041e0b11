"""Models in onnx's text syntax, where bodies are easiest to read."""

import numpy as np
from onnx import parser

from tests.support import assert_same, peer, session

TRUE, FALSE = np.array(True), np.array(False)


def parsed(text, opset=21):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> model {text}')


def assert_same_values(actual, expected):
    """Sequences and optionals too."""
    for a, e in zip(actual, expected, strict=True):
        assert type(a) is type(e)
        if isinstance(e, list):
            assert_same_values(a, e)
        elif e is not None:
            assert_same([a], [e], atol=1e-5)


def check(model, expected=None, **feeds):
    """On both paths, against ONNX Runtime unless the results are given."""
    feeds = {name: np.asarray(x) if isinstance(x, int) else x for name, x in feeds.items()}
    expected = peer(model).run(None, feeds) if expected is None else expected
    assert_same_values(session(model, native=False, optimize=False).run(None, feeds), expected)
    assert_same_values(session(model).run(None, feeds), expected)


def kernels(model):
    return [(assignment.op_type, assignment.kernel) for assignment in session(model)._assignments]
