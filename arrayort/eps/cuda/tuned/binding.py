"""From tunings and chains to the kernels that a run calls."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from arrayort.eps import Kernel, Node, Value
from arrayort.eps.cuda.chains import chain_inputs
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.tuned.elementwise import evaluate
from arrayort.eps.cuda.tuned.recording import chain_expression
from arrayort.eps.cuda.tuned.rules import Tuning, Unsuited
from arrayort.errors import attributed, blaming
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcast_shapes


def node_kernel(node: Node, tuning: Tuning, ordered: Sequence[int], chain: Sequence[Node], gpu: Gpu) -> Kernel:
    """It takes the node's inputs, with None for the constants at `ordered`, and then those of `chain`."""
    launch = Launcher(gpu, [gpu.site(node, refusal) for refusal in tuning.refusals])
    definition, label, arity, results = gpu.definition(node), node.label, len(node.inputs), len(node.outputs)
    on_host = [at for at in node.definition.host_inputs if at < arity]
    constants = {at: _uploaded(gpu, node.inputs[at], tuning.memory_orders[at]) for at in ordered}
    has_bias = tuning.defers_bias and node.input(2) is not None
    finish = chain_kernel(chain, gpu, node.outputs[0], has_bias) if chain or has_bias else None

    def kernel(*arguments: Any) -> Sequence[Any]:
        inputs = list(arguments[:arity])
        for at, constant in constants.items():
            inputs[at] = constant
        try:
            values = inputs.copy()
            for at in on_host:
                values[at] = None if inputs[at] is None else inputs[at].tolist()
            result = tuning.run(launch, *values)
        except Unsuited:
            return definition(*inputs)
        except Exception as error:
            raise attributed(error, label) from error
        if finish:
            return finish(*result[: 1 + has_bias], *arguments[arity:])
        return result[:results] if isinstance(result, tuple) else (result,)

    return kernel


def _uploaded(gpu: Gpu, value: Value | None, order: Sequence[int]) -> Any:
    assert value is not None and value.constant is not None
    return gpu.xp.asarray(value.constant.transpose(order)).transpose(np.argsort(order).tolist())


def chain_kernel(chain: Sequence[Node], gpu: Gpu, first: Value | None = None, has_bias: bool = False) -> Kernel:
    """It takes `first` and its bias, if there are such, and then the other inputs of the chain."""
    inputs = chain_inputs(chain, [first] if first else [])
    expression, launch = chain_expression(chain, inputs, has_bias), Launcher(gpu)
    label = (chain[-1] if chain else inputs[0].producer).label  # type: ignore[union-attr]
    # By number, so that the kernel keeps no weights alive on the host.
    numbers = {value: number for number, value in enumerate([*inputs, *(node.outputs[0] for node in chain)])}
    steps: list[Any] = [
        (node.label, [numbers.get(value, value.shape) for value in node.present_inputs]) for node in chain
    ]

    @lru_cache(maxsize=64)
    def result_shape(*given: Shape) -> Shape:
        shapes: list[Any] = list(given)
        for node_label, operands in steps:
            with blaming(node_label):
                shapes.append(broadcast_shapes(*[shapes[x] if isinstance(x, int) else x for x in operands]))
        return shapes[-1]

    def kernel(*arrays: Any) -> Sequence[Any]:
        shapes = [x.shape for x in arrays]
        if has_bias:
            del shapes[1]
        shape = result_shape(*shapes)
        try:
            return (evaluate(launch, expression, shape, arrays),)
        except Exception as error:
            raise attributed(error, label) from error

    return kernel
