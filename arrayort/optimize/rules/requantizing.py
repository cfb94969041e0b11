"""A value that is quantised and at once dequantised, as arithmetic that joins the kernel which produces it."""

import numpy as np

from arrayort.array.dtypes import FLOAT32, is_integer, limits
from arrayort.graph.emitting import standard
from arrayort.graph.ir import Node, Value
from arrayort.optimize.patterns import Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion


def _parameters(node: Node) -> tuple[float, int] | None:
    """The scale and the zero point, if there is one constant of each and the arithmetic is float32."""
    scale, zero_point = node.present_inputs[1], node.input(2)
    arrays = scale.constant, np.zeros((), int) if zero_point is None else zero_point.constant
    if scale.dtype != FLOAT32 or any(node.attributes.get(name) for name in ("block_size", "precision")):
        return None
    numbers = [array.item() for array in arrays if array is not None and array.shape in ((), (1,))]
    return (numbers[0], numbers[1]) if len(numbers) == 2 else None


@fusion(Op("DequantizeLinear", Op("QuantizeLinear", Var("x"), name="narrowing"), name="widening"))
def quantized_round_trip(x: Value, narrowing: Node, widening: Node) -> Outcome:
    dtype, there, back = narrowing.outputs[0].dtype, _parameters(narrowing), _parameters(widening)
    if x.dtype != FLOAT32 or widening.outputs[0].dtype != FLOAT32 or dtype is None or not is_integer(dtype):
        return Declined("it is not known to go from float32 through integers to float32")
    if there is None or back is None:
        return Declined("it lacks one constant float32 scale and one zero point for the whole tensor")
    lowest, highest = (np.array(bound - there[1], FLOAT32) for bound in limits(dtype))
    steps = standard("Round", standard("Div", x, np.array(there[0], FLOAT32)))
    # NaN becomes the lowest value.
    bounded = standard("Where", standard("Greater", steps, lowest), standard("Min", steps, highest), lowest)
    return standard("Mul", standard("Add", bounded, np.array(there[1] - back[1], FLOAT32)), np.array(back[0], FLOAT32))
