"""Replaces each node that knows about blocks by standard ones."""

from typing import Any

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array
from arrayort.errors import InvalidGraph, blaming
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.nchwc.nodes import is_nchwc
from arrayort.graph.nchwc.survey import Survey
from arrayort.graph.provenance import Fate, Rewrite, note
from arrayort.ops.checks.fused_products import fused_activation

# The least opset that has each operator in the form that is written here. Otherwise a node gets the model's own opset,
# so that the model can be saved again.
_SINCE = {"Clip": 11, "HardSwish": 14, "Mod": 10, "Pad": 11, "Resize": 11, "Slice": 10}
_LEAST_OPSET, _POOL_OPTIONS_SINCE, _AVERAGE_DILATIONS_SINCE = 7, 10, 19


class Unblocker:
    def __init__(self, survey: Survey, opset: int, block_size: int | None) -> None:
        self.block_size = survey.block_size(block_size)
        self._reshapes, self._opset = survey.reshapes, max(opset, _LEAST_OPSET)
        # By the address of the blocked filters, which are held so that it stays theirs. Nodes may share filters.
        self._filters: dict[tuple[int, tuple[int, ...]], tuple[Array, Array]] = {}

    def replaces(self, node: Node) -> bool:
        return is_nchwc(node) or node in self._reshapes

    def replace(self, graph: Graph, node: Node) -> list[Node]:
        """For a node whose inputs are typed. Returns the new nodes in order."""
        graph.remove(node)
        note(node.origins, Rewrite(Fate.REWRITTEN, "NchwcToStandard"))
        chain = _Chain(node, self._opset)
        with blaming(node.label):
            if chain.last.rank not in (None, 4):
                raise InvalidGraph(f"its input must have rank 4, not {chain.last.rank}")
            match node.op_type:
                case "Conv":
                    _conv(chain, node, self._plain_filters(node.present_inputs[1]))
                case "ReorderInput":
                    _reorder_input(chain, self.block_size, **node.attributes)
                case "ReorderOutput":
                    _reorder_output(chain, **node.attributes)
                case "Upsample":
                    _upsample(chain, **node.attributes)
                case "Reshape":
                    pass
                case _:
                    _pool(chain, node.op_type, node.attributes)
        return [graph.add(new) for new in chain.finish()]

    def _plain_filters(self, value: Value) -> Value:
        """They lie as [O / block, I / block, H, W, block of I, block of O]. Fewer inputs than a block have none."""
        blocked, size = value.constant, self.block_size
        assert blocked is not None, "the survey refuses other filters"
        if (key := (blocked.ctypes.data, blocked.shape)) not in self._filters:
            outputs, inputs, height, width = blocked.shape
            input_block = size if inputs >= size else 1
            split = blocked.reshape(outputs // size, inputs // input_block, height, width, input_block, size)
            plain = np.ascontiguousarray(split.transpose(0, 5, 1, 4, 2, 3)).reshape(blocked.shape)
            self._filters[key] = blocked, plain
        return Value.of(f"{value.name}/unblocked", self._filters[key][1])


class _Chain:
    """The nodes that stand for one. Each reads the result of the one before."""

    def __init__(self, node: Node, opset: int) -> None:
        self._node, self._opset = node, opset
        self._nodes: list[Node] = []
        self.last = node.present_inputs[0]

    def append(self, op_type: str, *others: Value | Array | None, since: int = 0, **attributes: Any) -> None:
        self.last = self.aside(op_type, self.last, *others, since=since, **attributes)

    def aside(self, op_type: str, *operands: Value | Array | None, since: int = 0, **attributes: Any) -> Value:
        """Adds a node that is not the chain's next link."""
        name = f"{self._node.name}/{op_type}_{len(self._nodes)}"
        inputs = [Value.of(f"{name}/{i}", x) if isinstance(x, np.ndarray) else x for i, x in enumerate(operands)]
        while inputs[-1] is None:
            inputs.pop()
        opset = max(self._opset, since, _SINCE.get(op_type, 0))
        self._nodes.append(Node(name, op_type, inputs, [Value(name)], attributes, opset, "", self._node.origins))
        return self._nodes[-1].outputs[0]

    def finish(self) -> list[Node]:
        if not self._nodes:
            self.append("Identity")
        self._nodes[-1].outputs = self._node.outputs
        return self._nodes


def _conv(chain: _Chain, node: Node, filters: Value) -> None:
    attributes = dict(node.attributes)
    activation = fused_activation(attributes.pop("activation", None), attributes.pop("activation_params", ()))
    chain.append("Conv", filters, node.input(2), **attributes)
    if (addend := node.input(3)) is not None:
        chain.append("Add", addend)
    if activation is None:
        return
    if activation.op_type == "Clip":
        bounds = map(activation.attributes.get, ("min", "max"))
        chain.append("Clip", *(None if bound is None else np.array(bound, filters.dtype) for bound in bounds))
    else:
        chain.append(activation.op_type, since=activation.opset, **activation.attributes)


def _pool(chain: _Chain, op_type: str, attributes: dict[str, Any]) -> None:
    """Attributes that have no effect are left out, since the model's opset may lack them."""
    kept = {name: value for name, value in attributes.items() if value != 0 and name != "storage_order"}
    if set(kept.get("dilations", ())) == {1}:
        del kept["dilations"]
    since = _POOL_OPTIONS_SINCE if kept.keys() & {"ceil_mode", "dilations"} else 0
    if op_type == "AveragePool" and "dilations" in kept:
        since = _AVERAGE_DILATIONS_SINCE
    chain.append(op_type, since=since, **kept)


def _reorder_input(chain: _Chain, block_size: int, channels_last: int = 0) -> None:
    channels = chain.last.shape and chain.last.shape[-1 if channels_last else 1]
    if channels_last:
        chain.append("Transpose", perm=(0, 3, 1, 2))
    if not isinstance(channels, int):
        negated = chain.aside("Neg", chain.aside("Shape", chain.last))
        ends = chain.aside("Mod", negated, np.array([1, block_size, 1, 1], INT64))
        chain.append("Pad", chain.aside("Concat", np.zeros(4, INT64), ends, axis=0))
    elif padding := -channels % block_size:
        chain.append("Pad", np.array([0, 0, 0, 0, 0, padding, 0, 0], INT64))


def _reorder_output(chain: _Chain, channels: int = 0, channels_last: int = 0) -> None:
    padded = chain.last.shape and chain.last.shape[1]
    if channels < 1 or (isinstance(padded, int) and channels > padded):
        raise InvalidGraph(f"it cannot take {channels} channels from an input of shape {chain.last.shape}")
    if channels != padded:
        chain.append("Slice", *(np.array([number], INT64) for number in (0, channels, 1)))
    if channels_last:
        chain.append("Transpose", perm=(0, 2, 3, 1))


def _upsample(
    chain: _Chain,
    scales: tuple[int, ...] = (),
    mode: str = "nearest",
    coordinate_transformation_mode: str = "asymmetric",
) -> None:
    if len(scales) != 4 or scales[:2] != (1, 1):
        raise InvalidGraph(f"it needs 4 scales that begin with 1 and 1, not {list(scales)}")
    chain.append(
        "Resize",
        np.zeros(0, np.float32),
        np.array(scales, np.float32),
        mode=mode,
        coordinate_transformation_mode=coordinate_transformation_mode,
        nearest_mode="floor",
    )
