"""LogSoftmax from its parts."""

from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import integers
from arrayort.optimize.patterns import Again, Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

X = Var("x")
_SHIFTED = Op("Sub", X, Op("ReduceMax", X, name="peak"), name="shift")


@fusion(Op("Sub", _SHIFTED, Op("Log", Op("ReduceSum", Op("Exp", Again("shift")), name="total"))))
def log_softmax(x: Value, peak: Node, shift: Node, total: Node) -> Outcome:
    axes = integers(peak, "axes", 1)
    if axes is None or len(axes) != 1 or integers(total, "axes", 1) != axes:
        return Declined("the reductions are not both over one and the same axis")
    if not (peak.attributes.get("keepdims", 1) and total.attributes.get("keepdims", 1)):
        return Declined("a reduction drops its axis")
    return Emit("LogSoftmax", x, opset=13, axis=axes[0])
