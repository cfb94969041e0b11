import numpy as np
import pytest

from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Node, Value
from arrayort.graph.load import load_model
from arrayort.ops.registry import FUSED_DOMAIN
from tests.declared import FLOAT, INT64, model, tensor
from tests.support import floats, node, session


def inferred(proto):
    return load_model(proto).graph.outputs["y"]


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "opset", "rank"),
    [
        *[("Reshape", ["x", "v"], {}, opset, 2) for opset in (7, 13, 21)],
        ("Expand", ["x", "v"], {}, 8, 3),
        ("ConstantOfShape", ["v"], {}, 9, 2),
        ("Slice", ["x", "v", "v"], {}, 10, 3),
        ("Squeeze", ["x", "v"], {}, 13, 1),
        ("Unsqueeze", ["x", "v"], {}, 13, 5),
        ("Pad", ["x", "v"], {}, 11, 3),
        ("Tile", ["x", "v"], {}, 13, 3),
        ("ReduceSum", ["x", "v"], {}, 13, 3),
        ("ReduceSum", ["x", "v"], {"keepdims": 0}, 13, None),
        ("GreaterOrEqual", ["x", "x"], {}, 12, 3),
        ("Squeeze", ["x"], {}, 13, None),
    ],
)
def test_ranks_follow_from_the_length_of_a_vector(op_type, inputs, attributes, opset, rank):
    declared = [tensor("x", FLOAT, [None] * 3), tensor("v", INT64, [2])]
    y = inferred(model([node(op_type, inputs, ["y"], **attributes)], declared, opsets={"": opset}))
    assert y.rank == rank
    assert y.dtype is not None


WINDOW = {"kernel_shape": [2], "strides": [3], "ceil_mode": 1}
# Cases in which onnx's own inference contradicts the result.
DOUBTFUL = [
    ("MaxPool", 12, (1, 1, 3), [], WINDOW),
    ("AveragePool", 11, (1, 1, 3), [], WINDOW),
    ("MaxPool", 12, (1, 1, 3), [], {"kernel_shape": [3], "strides": [2], "pads": [0, 1], "dilations": [2]}),
    ("ConvTranspose", 11, (1, 2, 6), [floats(2, 2, 1)], {"strides": [3], "auto_pad": "SAME_UPPER"}),
    ("ConvTranspose", 11, (1, 2, 4), [floats(2, 2, 2)], {"output_shape": [3]}),
    ("Resize", 11, (2, 20), [np.float32([]), np.float32([1, 0.7])], {}),
    ("Squeeze", 9, (1, 2, 1), [], {"axes": [-1]}),
    ("Squeeze", 21, (2, 1), [np.int64([])], {}),
    ("Unsqueeze", 7, (2, 2), [], {"axes": [-2, 3]}),
    ("Clip", 13, (1, 2), [floats(2, 1)], {}),
    ("Sum", 7, (2,), [floats(3, 2)], {}),
    ("PRelu", 16, (1, 2), [floats(2, 2)], {}),
    ("Einsum", 12, (1, 2), [floats(2, 2)], {"equation": "ij,ij->ij"}),
    ("Range", 11, None, list(np.float32([0.8, 2, 0.1])), {}),
]


@pytest.mark.parametrize(("op_type", "opset", "shape", "weights", "attributes"), DOUBTFUL)
def test_what_is_claimed_holds_at_run_time(op_type, opset, shape, weights, attributes):
    feeds = {} if shape is None else {"x": floats(*shape)}
    weights = {f"w{position}": weight for position, weight in enumerate(weights)}
    nodes = [node(op_type, [*feeds, *weights], ["y"], **attributes)]
    proto = model(nodes, [tensor(name, FLOAT, shape) for name in feeds], weights=weights, opsets={"": opset})
    [y] = session(proto, native=False, optimize=False).run(None, feeds)
    claimed = inferred(proto).shape
    assert claimed is None or all(size in (None, actual) for size, actual in zip(claimed, y.shape, strict=True))


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize(("shape", "squeezed"), [([1, 3, 1], (3,)), (["N", 3, 1], None)])
def test_squeeze_with_an_empty_list_of_axes(opset, shape, squeezed):
    squeeze = node("Squeeze", ["x"] if opset < 13 else ["x", "axes"], ["y"])
    if opset < 13:
        squeeze.attribute.add(name="axes", type="INTS")
    proto = model([squeeze], [tensor("x", FLOAT, shape)], weights={"axes": np.int64([])}, opsets={"": opset})
    assert inferred(proto).shape == squeezed
    assert session(proto).run(None, {"x": floats(1, 3, 1)})[0].shape == (3,)


def test_sizes_of_unknown_length_are_no_error():
    declared = [tensor("x", FLOAT, [2, 3]), tensor("sizes", INT64, [None])]
    y = inferred(model([node("Resize", ["x", "", "", "sizes"], ["y"])], declared))
    assert (y.dtype, y.shape) == (np.float32, (None, None))


def test_declared_shapes_are_not_trusted():
    nodes = [node("Relu", ["x"], ["a"]), node("Relu", ["a"], ["y"])]
    proto = model(nodes, outputs=[tensor("y", FLOAT, [5, 2])])
    proto.graph.value_info.append(tensor("a", FLOAT, [5, 2]))
    assert inferred(proto).shape == ("n", 2)


def test_an_input_declared_scalar_has_no_known_rank():
    assert inferred(model(inputs=[tensor("x", FLOAT, [])])).shape is None


def test_a_default_says_nothing_of_what_will_be_fed():
    declared = [tensor("x", FLOAT, [6]), tensor("w", INT64, ["k"])]
    assert (
        inferred(model([node("Reshape", ["x", "w"], ["y"])], declared, weights={"w": np.int64([2, 3])})).shape is None
    )


def test_inferring_again_only_adds_knowledge():
    x, shape = Value("x", np.dtype("float32"), (None,)), Value("shape", np.dtype("int64"), (2,))
    y = Value("y", shape=(None, 4))
    reshape = Node("reshape", "Reshape", [x, shape], [y], {}, 20)
    infer_node(reshape)
    assert (y.dtype, y.shape) == (np.float32, (None, 4))
    shape.set_constant(np.int64([3, -1]))
    infer_node(reshape)
    assert y.shape == (3, 4)


def test_fused_nodes_are_left_alone():
    y = Value("y", np.dtype("float32"), (2,))
    infer_node(Node("fused", "Relu", [Value.of("x", floats(7))], [y], {}, 1, FUSED_DOMAIN))
    assert y.shape == (2,)
