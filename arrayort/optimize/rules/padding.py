"""Zero padding folded into the convolution that reads it."""

from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import integers
from arrayort.optimize.patterns import Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion


@fusion(Op("Conv", Op("Pad", Var("x"), name="pad"), Var("weights"), name="conv"))
def pad_into_convolution(x: Value, pad: Node, weights: Value, conv: Node) -> Outcome:
    if not _fills_with_zero(pad):
        return Declined("it does not pad with zeros")
    if conv.attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return Declined("the convolution chooses its own padding")
    rank = weights.rank or 0
    widths = _widths(pad, rank)
    if rank < 3 or widths is None:
        return Declined("the widths or the rank are unknown")
    before, after = widths[:rank], widths[rank:]
    if min(widths) < 0 or any(before[:2] + after[:2]):
        return Declined(f"the pads {widths} crop, or reach the batch or channel axis")
    spatial = before[2:] + after[2:]
    own = conv.attributes.get("pads", [0] * len(spatial))
    if len(own) != len(spatial) or min(own) < 0:
        return Declined(f"the convolution's pads {own} are invalid")
    pads = tuple(first + second for first, second in zip(spatial, own, strict=True))
    return Emit.like(conv, x, *conv.inputs[1:], pads=pads, auto_pad="NOTSET")


def _fills_with_zero(pad: Node) -> bool:
    fill = pad.input(2)
    if pad.attributes.get("mode", "constant") != "constant" or pad.attributes.get("value", 0) != 0:
        return False
    return fill is None or (fill.constant is not None and not fill.constant.any())


def _widths(pad: Node, rank: int) -> list[int] | None:
    """The width before each axis, then the width after each."""
    pads, axes = integers(pad, "pads", 1), integers(pad, "axes", 3, range(rank))
    if pads is None or axes is None or len(pads) != 2 * len(axes) or not all(-rank <= axis < rank for axis in axes):
        return None
    widths = [0] * (2 * rank)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        widths[axis % rank], widths[axis % rank + rank] = before, after
    return widths
