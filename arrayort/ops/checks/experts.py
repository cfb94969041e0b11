"""The inputs of ONNX Runtime's mixtures of experts."""

from math import prod

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.packed_weights import block_count


def routed_sizes(x: Shape, router: Shape, k: int) -> tuple[int, int, int]:
    """The number of tokens, the hidden size and the number of experts."""
    check_layout("input", x, ("tokens", "hidden"), ("batch", "sequence", "hidden"))
    check_layout("router_probs", router, (prod(x[:-1]), "experts"))
    if not 0 < k <= router[1]:
        raise InvalidArgument(f"k is {k}, but must be between 1 and the number of experts, {router[1]}")
    return router[0], x[-1], router[1]


def inner_size(fc2: Shape, hidden: int, bits: int = 8) -> int:
    """The width of an expert between its two layers. Here and below, 8 bits also stands for floats."""
    check_layout("fc2_experts_weights", fc2, ("experts", "hidden", "inner"))
    if not hidden or not prod(fc2):
        raise InvalidArgument(f"the experts are empty: the hidden size is {hidden}, and fc2 has shape {list(fc2)}")
    return prod(fc2[1:]) * 8 // bits // hidden


def check_expert_layer(name: str, weights: Shape, bias: Shape | None, sizes: Shape, bits: int = 8) -> None:
    """`sizes` is [experts, outputs, inputs]. Older models declare the last two swapped, with the same memory."""
    experts, outputs, inputs = sizes
    if inputs * bits % 8:
        raise InvalidArgument(f"the rows of {name} have {inputs} values, which do not fill whole bytes")
    swapped = [(experts, inputs, outputs * bits // 8)] if outputs * bits % 8 == 0 else []
    check_layout(f"{name}_experts_weights", weights, (experts, outputs, inputs * bits // 8), *swapped)
    check_layout(f"{name}_experts_bias", bias, (experts, outputs))


def check_expert_scales(
    name: str, scales: Shape, zero_points: Shape | None, sizes: Shape, bits: int, block_size: int
) -> None:
    """There is a scale for each row of weights, or for each block of a row. Zero points are packed like weights."""
    experts, outputs, inputs = sizes
    is_blocked = block_size > 0 and len(scales) == 3
    blocks = block_count(inputs, block_size) if is_blocked else 1
    if is_blocked and inputs % block_size:
        raise InvalidArgument(f"block_size {block_size} does not divide the {inputs} values in a row of {name}")
    check_layout(f"{name}_scales", scales, (experts, outputs), (experts, outputs, blocks))
    by_row, by_block = (experts, -(-outputs * bits // 8)), (experts, outputs, -(-blocks * bits // 8))
    check_layout(f"{name}_zero_points", zero_points, by_block, *[by_row] * (blocks == 1))


def router_group_size(experts: int, *, groups: int, kept_groups: int, group_top: int, top: int) -> int:
    """MoEGroupRouter picks `top` experts from the best `kept_groups` of `groups` equal groups."""
    if not 0 < kept_groups <= groups or experts % groups:
        raise InvalidArgument(f"cannot keep topk_group {kept_groups} of n_group {groups} groups of {experts} experts")
    size = experts // groups
    if group_top < 1 or not 0 < top <= kept_groups * size:
        raise InvalidArgument(
            f"group_topk {group_top} must be positive, and top_k {top} between 1 and {kept_groups * size}"
        )
    return size
