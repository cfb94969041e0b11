"""Models of one com.microsoft node. None stands for an omitted input, and `Weight` marks an initializer."""

from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper

from arrayort.graph.load import load_model
from tests.support import assert_same, build, node, peer, session

DOMAIN = "com.microsoft"


class Weight(NamedTuple):
    array: np.ndarray


def with_contrib(model):
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model


def one_node(op_type, *inputs, outputs=(0,), domain=DOMAIN, opset=21, attributes=None, **others):
    """The model and its feeds, whose sizes are all declared. `outputs` lists the positions that the node gives.

    `attributes` holds those whose names are taken here.
    """
    attributes = others | (attributes or {})
    names = ["" if x is None else f"x{position}" for position, x in enumerate(inputs)]
    named = {name: x for name, x in zip(names, inputs, strict=True) if name}
    weights = {name: x.array for name, x in named.items() if isinstance(x, Weight)}
    feeds = {name: np.asarray(x) for name, x in named.items() if name not in weights}
    results = [f"y{position}" if position in outputs else "" for position in range(max(outputs) + 1)]
    model = build([node(op_type, names, results, domain=domain, **attributes)], feeds, weights, opset=opset)
    for info in model.graph.input:
        info.type.CopyFrom(helper.make_tensor_type_proto(info.type.tensor_type.elem_type, feeds[info.name].shape))
    return with_contrib(model), feeds


def run(op_type, *inputs, **options):
    """The definition's results, once they are seen to have the types that were inferred for them."""
    model, feeds = one_node(op_type, *inputs, **options)
    results = session(model, native=False, optimize=False).run(None, feeds)
    for value, result in zip(load_model(model).graph.outputs.values(), results, strict=True):
        assert value.dtype == result.dtype
        for claimed, size in zip(value.shape or result.shape, result.shape, strict=True):
            assert claimed in (size, None)
    return results


def run_peer(op_type, *inputs, **options):
    model, feeds = one_node(op_type, *inputs, **options)
    return peer(model).run(None, feeds)


def agree(op_type, *inputs, rtol=1e-4, atol=2e-5, **options):
    """Against ONNX Runtime: the definition alone, which compiles nothing."""
    assert_same(run(op_type, *inputs, **options), run_peer(op_type, *inputs, **options), rtol, atol)


def check(op_type, *inputs, rtol=1e-4, atol=1e-5, **options):
    """Against ONNX Runtime: the definition, and the default path with its rewrites."""
    model, feeds = one_node(op_type, *inputs, **options)
    expected = peer(model).run(None, feeds)
    assert_same(run(op_type, *inputs, **options), expected, rtol, atol)
    assert_same(session(model).run(None, feeds), expected, rtol, atol)


def check_refused(error, text, op_type, *inputs, **options):
    with pytest.raises(error) as refusal:
        run(op_type, *inputs, **options)
    assert text in str(refusal.value)
