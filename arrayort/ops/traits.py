"""Facts about an operator that the optimiser, the partitioner and providers ask for."""

from enum import Flag, auto


class Trait(Flag):
    """Given to `@op`. A trait holds for every version of the operator, so only one definition states it."""

    NONE = 0
    # Its first input and output have a channel axis that matters, so a provider may want them in NHWC.
    LAYOUT_SENSITIVE = auto()
    # It folds the axes that `axes` names, and keeps them if `keepdims` says so.
    REDUCES = auto()
    # Its results are about as small as its inputs, whatever those hold. So it may be part of shape arithmetic.
    STAYS_SMALL = auto()
    # A view whose result can be larger than its input.
    STRETCHES = auto()
    # It gives floats, yet they jump where an input moves a little, as Floor's do.
    JUMPS = auto()
    # It adds up long products, with rounding errors of its own. No model can rely on its inputs being exact.
    MULTIPLIES = auto()
    # A layer whose weights are worth converting once, at load, if it computes in a wider type.
    HAS_WEIGHTS = auto()
    # The type of its input is part of what it computes, so it cannot be given a wider one.
    TYPE_BOUND = auto()
    # It only picks among its inputs' values, so it is exact in any type.
    SELECTS = auto()
    # Its definition may compute in float64 whatever its inputs' types. A device without float64 leaves it to the CPU.
    USES_FLOAT64 = auto()
    # The same, but only if its first input holds integers.
    USES_FLOAT64_FOR_INTEGERS = auto()
