"""The inputs of the operators that carry a state of fixed size from one call to the next."""

from collections.abc import Sequence
from itertools import pairwise

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice, vector
from arrayort.ops.checks.layouts import check_layout

_MOST_KEPT_STEPS = 8


def check_kept_steps(name: str, count: int) -> None:
    """How many tokens a speculative decoder can take back."""
    if not 0 <= count <= _MOST_KEPT_STEPS:
        raise InvalidArgument(f"{name} is {count}, but must be between 0 and {_MOST_KEPT_STEPS}")


def check_capture(capacity: int, counts: Shape | None, batch: int) -> None:
    check_kept_steps("state_update_capacity", capacity)
    if (counts is None) == (capacity > 0):
        raise InvalidArgument(f"capture_count is needed just if state_update_capacity, {capacity}, is positive")
    check_layout("capture_count", counts, (batch,))


def sequence_spans(offsets: Sequence[int], tokens: int) -> list[slice]:
    """Where each sequence lies among tokens that are packed end to end."""
    spans = [slice(*ends) for ends in pairwise(vector("the sequences' offsets", offsets))]
    if not spans or offsets[0] != 0 or offsets[-1] != tokens or any(span.start > span.stop for span in spans):
        raise InvalidArgument(f"the sequences' offsets {list(offsets)} must rise from 0 to the {tokens} tokens")
    return spans


def rule_terms(update_rule: str, decay: Shape | None, beta: Shape | None) -> tuple[bool, bool]:
    """Whether a linear attention's state decays, and whether a write corrects what the state holds for its key."""
    check_choice("update_rule", update_rule, ("linear", "gated", "delta", "gated_delta"))
    decays, corrects = "gated" in update_rule, "delta" in update_rule
    for name, shape, is_needed in (("decay", decay, decays), ("beta", beta, corrects)):
        if is_needed and shape is None:
            raise InvalidArgument(f"update_rule {update_rule!r} needs the input {name}")
    return decays, corrects


def check_shared_heads(name: str, heads: int, state_heads: int) -> None:
    """Each of the `name` heads must serve the same number of value heads."""
    if heads < 1 or state_heads < 1 or state_heads % heads:
        raise InvalidArgument(f"{state_heads} value heads cannot share {heads} {name} heads evenly")


def history_length(weight: Shape, bias: Shape | None, channels: int, dilation: int) -> int:
    """How many earlier positions a causal convolution reads."""
    check_layout("weight", weight, (channels, 1, "taps"))
    check_layout("bias", bias, (channels,))
    if min(weight[2], dilation) < 1:
        raise InvalidArgument(f"the kernel's size {weight[2]} and the dilation {dilation} must be positive")
    return (weight[2] - 1) * dilation
