"""The phases of a spectrum, as exported vocoders such as Kokoro take them.

PyTorch exports atan2 as a formula that gives NaN for 0 / 0, and -pi in place of pi on the negative real axis. ONNX
Runtime's STFT hides both faults, as it leaves rounding noise where an FFT gives exact zeros.
"""

from math import pi

import numpy as np

from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import is_made_by
from arrayort.optimize.patterns import Again, Op, Scalar, Var, exactly
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import repair

_MOVEMENTS = ("Cast", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_REAL, _IMAGINARY = Var("real"), Var("imaginary")
_PI = Scalar(equals=pi, tolerance=1e-3)  # As near as float16 comes.
_TURNED = Op(
    "Where",
    Op("Greater", _IMAGINARY, exactly(0)),
    Op("Add", Op("Atan", Op("Div", _IMAGINARY, _REAL), name="atan"), _PI),
    Op("Sub", Again("atan"), _PI),
)


@repair(Op("Where", Op("Less", _REAL, exactly(0)), _TURNED, Again("atan")))
def stft_phase(real: Value, imaginary: Value, atan: Node) -> Outcome:
    if not all(is_made_by(_unmoved(part), "STFT") for part in (real, imaginary)):
        return Declined("the parts do not come from an STFT")

    def emit(op_type: str, *inputs: Value | Emit | float) -> Emit:
        operands = (np.array(x, real.dtype) if isinstance(x, float) else x for x in inputs)
        return Emit(op_type, *operands, opset=atan.opset)

    is_origin = emit("And", emit("Equal", real, 0.0), emit("Equal", imaginary, 0.0))
    # A real part of -0 counts as positive below, so adding 0 clears its sign.
    angle = emit("Atan", emit("Div", imaginary, emit("Where", is_origin, 1.0, emit("Add", real, 0.0))))
    turned = emit("Where", emit("Less", imaginary, 0.0), emit("Sub", angle, pi), emit("Add", angle, pi))
    return emit("Where", emit("Less", real, 0.0), turned, angle)


def _unmoved(value: Value) -> Value:
    while value.producer is not None and is_made_by(value, *_MOVEMENTS):
        value = value.producer.present_inputs[0]
    return value
