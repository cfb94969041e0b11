"""Softmax, the layer normalisations and BiasGelu, which work on the rows along the last axes."""

from functools import partial
from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32, INT32, from_onnx
from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import dense
from arrayort.eps.cuda.tuned.geometry import vector_size
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, Unsuited, is_wanted, shared_dtype, tunes
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.encoder_layers import check_bias_gelu, check_skip_layer_norm, embed_layer_norm_shape
from arrayort.ops.checks.indices import check_position
from arrayort.ops.checks.normalization import checked_layer_norm
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.contrib.normalization import FUSED_EPSILON
from arrayort.ops.operands import shape_of, shapes

_MOST_THREADS, _WIDEST_ROW = 512, 2**30
_ROWS_OF_A_BLOCK = 4  # Where a row takes only one warp.


def _launch_rows(launch: Launcher, name: str, rows: int, width: int, floats: list[Any], *arguments: Any) -> None:
    """With just enough warps to hold a row in registers. `floats` are the arrays that are read along the rows."""
    if not 0 < width <= _WIDEST_ROW:
        raise Unsuited
    vector = vector_size(width, *floats)
    held = 8 if vector == 1 else 4 * vector  # As in rows.cuh.
    threads = min(-(-width // (32 * held)) * 32, _MOST_THREADS)
    together = _ROWS_OF_A_BLOCK if threads == 32 else 1
    launch(program(name, T=floats[0].dtype, VECTOR=vector), -(-rows // together), (threads, together), *arguments)


@tunes("Softmax")
def softmax(node: Node) -> Tuning:
    shared_dtype(node, [0])
    flattens = node.opset < 13
    given_axis = node.attributes.get("axis", 1 if flattens else -1)

    def run(launch: Launcher, x: Any) -> Any:
        axis = checked_axis(given_axis, x.ndim)
        swaps = not flattens and axis < x.ndim - 1
        width = prod(x.shape[axis:]) if flattens else x.shape[axis]
        x = dense(launch, x.swapaxes(axis, -1) if swaps else x)
        y, rows = launch.empty(x.shape, x.dtype), x.size // max(width, 1)
        _launch_rows(launch, "softmax", rows, width, [x], x, y, rows, width)
        return y.swapaxes(axis, -1) if swaps else y

    return Tuning("softmax kernel", run)


def _normalized(
    launch: Launcher, inputs: tuple[Any, ...], axis: int, *, epsilon: float, centred: bool, wanted: list[bool]
) -> tuple[Any, ...]:
    """From x, skip, bias, gamma and beta: the result and, if `wanted`, the mean, the factor and the sum."""
    x, skip, *_ = floats = [dense(launch, array) for array in inputs]
    rows, width, y = prod(x.shape[:axis]), prod(x.shape[axis:]), launch.empty(x.shape, x.dtype)
    reduced = (*x.shape[:axis], *[1] * (x.ndim - axis))
    mean, factor = (launch.empty(reduced, FLOAT32) if is_kept else None for is_kept in wanted[:2])
    total = launch.empty(x.shape, x.dtype) if wanted[2] else None
    scalars = rows, width, 1 if skip is None else prod(skip.shape[:-1]), epsilon, centred
    _launch_rows(launch, "layer_norm", rows, width, floats, *floats, y, total, mean, factor, *scalars)
    return y, mean, factor, total


@tunes("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(node: Node) -> Tuning:
    shared_dtype(node, range(3))
    centred, given_axis = node.op_type == "LayerNormalization", node.attributes.get("axis", -1)
    if len(node.outputs) > 1 and from_onnx(node.attributes.get("stash_type", 1)) != FLOAT32:
        raise Declined(f"the tuned {node.op_type} gives its statistics only in float32")
    wanted = [centred and is_wanted(node, 1), is_wanted(node, 1 + centred), False]
    normalized = partial(_normalized, epsilon=node.attributes.get("epsilon", 1e-5), centred=centred, wanted=wanted)

    def run(launch: Launcher, x: Any, scale: Any, bias: Any = None) -> tuple[Any, ...]:
        axis = checked_layer_norm(x.shape, scale.shape, shape_of(bias), given_axis)
        width, rank = prod(x.shape[axis:]), x.ndim - axis
        if any(p is not None and not p.size == prod(p.shape[-rank:]) == width for p in (scale, bias)):
            raise Unsuited  # It is broadcast within a row, or differs between rows.
        y, mean, factor, _ = normalized(launch, (x, None, None, scale, bias), axis)
        return (y, mean, factor) if centred else (y, factor)

    return Tuning("layer norm kernel", run)


@tunes("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=CONTRIB_DOMAIN)
def skip_layer_norm(node: Node) -> Tuning:
    shared_dtype(node, range(5))
    centred, epsilon = node.op_type == "SkipLayerNormalization", node.attributes.get("epsilon", FUSED_EPSILON)
    wanted = [is_wanted(node, output) for output in (1, 2, 3)]

    def run(launch: Launcher, x: Any, skip: Any, gamma: Any, *optional: Any) -> tuple[Any, ...]:
        beta, bias = (*optional, None, None)[:2] if centred else (None, *optional, None)[:2]
        check_skip_layer_norm(*shapes(x, skip, gamma, beta, bias))
        inputs = x, skip, bias, gamma, beta
        return _normalized(launch, inputs, x.ndim - 1, epsilon=epsilon, centred=centred, wanted=wanted)

    return Tuning("layer norm kernel", run)


@tunes("EmbedLayerNormalization", domain=CONTRIB_DOMAIN)
def embed_layer_norm(node: Node) -> Tuning:
    shared_dtype(node, range(2, 7))
    shared_dtype(node, (0, 1, 7, 8), [INT32])
    epsilon, wants_total = node.attributes.get("epsilon", FUSED_EPSILON), is_wanted(node, 2)

    def run(launch: Launcher, *inputs: Any) -> tuple[Any, ...]:
        batch, length, width = shape = embed_layer_norm_shape(*shapes(*inputs))
        ids, segment_ids, *floats, mask, position_ids = (dense(launch, x) for x in (*inputs, None, None)[:9])
        if length == 0 or any(table is not None and len(table) == 0 for table in floats[:3]):
            raise Unsuited
        flag, *sites = launch.faults
        tables = [(0 if table is None else len(table), site) for table, site in zip(floats, sites, strict=False)]
        y, lengths = launch.empty(shape, floats[0].dtype), launch.empty((batch,), INT32)
        total = launch.empty(shape, y.dtype) if wants_total else None
        step = length if position_ids is not None and len(position_ids) > 1 else 0
        pointers = ids, position_ids, segment_ids, mask, *floats, y, total, lengths, flag
        scalars = *tables, batch * length, length, step, width, epsilon
        _launch_rows(launch, "embed_layer_norm", batch * length, width, floats, *pointers, *scalars)
        return y, lengths, total

    refusals = [partial(check_position, name) for name in ("input id", "position", "segment")]
    return Tuning("embedding kernel", run, refusals)


@tunes("BiasGelu", "FastGelu", domain=CONTRIB_DOMAIN)
def bias_gelu(node: Node) -> Tuning:
    dtype, approximate = shared_dtype(node, range(2)), node.op_type == "FastGelu"

    def run(launch: Launcher, x: Any, bias: Any = None) -> Any:
        if bias is not None:
            check_bias_gelu(x.shape, bias.shape)
        x, bias, y = dense(launch, x), dense(launch, bias), launch.empty(x.shape, dtype)
        width = x.size if bias is None else bias.size
        vector = vector_size(width, x, bias)
        packs = x.size // vector
        launch.each(program("bias_gelu", T=dtype, VECTOR=vector), packs, x, bias, y, packs, width, approximate)
        return y

    return Tuning("bias gelu kernel", run)
