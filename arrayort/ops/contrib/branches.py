"""Hyper-connections: a residual stream of several branches, which are mixed before and after each block.

A stream is [..., branches, hidden], or [..., branches * hidden] where `num_branches` is given.
"""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.activation import sigmoid
from arrayort.ops.checks.branches import branched_shape, gate_shape, scale_shape
from arrayort.ops.checks.layouts import check_count, check_layout
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input
from arrayort.ops.normalization import standardized
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Type


@contrib("BranchwiseRMSNorm", infer=same_as_input)
@in_accumulator
def branchwise_rms_norm(
    xp: ArrayModule, x: Array, scale: Array | None = None, *, num_branches: int = 0, epsilon: float = 1e-5
) -> Array:
    shape = branched_shape(x.shape, num_branches)
    y, _ = standardized(xp, x.reshape(shape), len(shape) - 1, epsilon, False)
    if scale is not None:
        y *= scale.astype(x.dtype, copy=False).reshape(scale_shape(shape, scale.shape))
    return y.reshape(x.shape)


def _infer_merged(inputs: Types, attributes: Attributes) -> list[Type]:
    dtype, shape = inputs[0]
    return [Type(dtype, shape and ((*shape[:-1], None) if attributes.get("num_branches") else shape[:-2] + shape[-1:]))]


@contrib("HyperConnectionPreMix", infer=_infer_merged)
@in_accumulator
def merged_branches(
    xp: ArrayModule, streams: Array, gates: Array, *, num_branches: int = 0, reduction_scale: float = 1.0
) -> Array:
    shape = branched_shape(streams.shape, num_branches)
    gates = gates.astype(streams.dtype, copy=False).reshape(gate_shape("pre_mix", shape, gates.shape, streams.shape))
    return summed(streams.reshape(shape) * gates, (len(shape) - 2,)) * reduction_scale


@contrib("HyperConnectionPostMix", infer=same_as_input)
@in_accumulator
def mixed_branches(
    xp: ArrayModule, streams: Array, block: Array, gates: Array, mix: Array | None = None, *, num_branches: int = 0
) -> Array:
    """`mix[..., source, target]` weighs the old branches, and `gates` the block's output."""
    *leading, branches, hidden = shape = branched_shape(streams.shape, num_branches)
    check_layout("block_output", block.shape, (*leading, hidden))
    gates = gates.astype(streams.dtype, copy=False).reshape(gate_shape("post_mix", shape, gates.shape, streams.shape))
    y = streams.reshape(shape)
    if mix is not None:
        check_layout("stream_mix", mix.shape, (*leading, branches, branches))
        y = summed(mix.astype(y.dtype, copy=False)[..., None] * y[..., None, :], (len(leading),))
    return (y + gates * widen(block)[..., None, :]).reshape(streams.shape)


@contrib("ScaledSiLU", infer=same_as_input, light=True)
def scaled_silu(xp: ArrayModule, x: Array, scale: Array | None = None, *, alpha: float = 1.0) -> Array:
    """Each step is rounded to the input's type, as the schema asks."""
    check_count("scale", None if scale is None else scale.shape, 1)
    z = (widen(x) * (alpha if scale is None else widen(scale).reshape(()))).astype(x.dtype, copy=False)
    return z * sigmoid(xp, z)
