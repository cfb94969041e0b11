"""Conv and ConvTranspose. They compute in NHWC, and hand on their results as NCHW views of that memory."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from math import prod
from operator import mul

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array
from arrayort.eps.cpu.kernels import ceil_div, winograd
from arrayort.eps.cpu.kernels.elementwise import assign, map_into, padded
from arrayort.eps.cpu.kernels.epilogue import ADD, Epilogue
from arrayort.eps.cpu.kernels.narrowing import bfloat16_bits
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.kernels.windows import per_channel
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, Unfinished, lowers, require_dtype
from arrayort.eps.cpu.lowering.winograd_choice import patch_side
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks import Shape
from arrayort.ops.checks.windows import Windows, conv_transpose_windows, conv_windows
from arrayort.ops.operands import shape_of


def by_group(x: Tensor, groups: int) -> Tensor:
    """[..., C] as [groups, ..., C / groups]."""
    return x.reshape((*x.shape[:-1], groups, x.shape[-1] // groups)).moveaxis(-2, 0)


def window_view(x: Tensor, windows: Windows, positions: Shape, taps: Shape) -> Tensor:
    """[groups, N, *spatial, C] as [groups, N, *positions, *taps, C]. The caller sees to it that the windows fit."""
    steps = x.strides[2:-1]
    strides = (*x.strides[:2], *map(mul, steps, windows.strides), *map(mul, steps, windows.dilations), x.strides[-1])
    return x.restrided((*x.shape[:2], *positions, *taps, x.shape[-1]), strides)


def padded_image(x: Tensor, windows: Windows, zero: float | Tensor = 0) -> Tensor:
    """[N, *spatial, C], with its pads filled."""
    if not any(windows.pads_begin + windows.pads_end):
        return x.moveaxis(1, -1).with_dense_lines()
    sizes = map(sum, zip(windows.pads_begin, x.shape[2:], windows.pads_end, strict=True))
    return padded(x.moveaxis(1, -1), (x.shape[0], *sizes, x.shape[1]), (0, *windows.pads_begin, 0), zero)


def _convolve(x: Tensor, panels: Tensor, windows: Windows, shape: Shape, epilogue: Epilogue, side: int) -> Tensor:
    """With a `side`, the panels are a line that holds those for Winograd's method too."""
    recorder, groups, pixels = x.recorder, 1 if side else panels.shape[0], shape[0] * prod(shape[2:])
    out = recorder.empty((shape[0], *shape[2:], shape[1]), epilogue.dtype())

    def as_matrices(y: Tensor) -> Tensor:
        return by_group(y.broadcast_to(shape).moveaxis(1, -1).reshape((pixels, shape[1])), groups)

    epilogue = epilogue.viewed(as_matrices)
    if not side:
        patches = window_view(by_group(padded_image(x, windows), groups), windows, windows.output, windows.kernel)
        multiply(Rows(patches, 1, x.ndim - 1), panels, as_matrices(out.moveaxis(-1, 1)), epilogue, fixed_depth=True)
    elif out.size:
        filters = _both_panels(panels, x.shape[1], shape[1], side)
        winograd.convolve(x.moveaxis(1, -1), filters, side, windows.pads_begin, out, epilogue)
    return out.moveaxis(-1, 1)


def _both_panels(line: Tensor, depth: int, columns: int, side: int) -> tuple[Tensor, Tensor]:
    target = line.recorder.target
    width = target.tile_for(columns).vectors * target.lanes
    direct, transformed = ((ceil_div(columns, width), taps * depth, width) for taps in (9, (side + 2) ** 2))
    return line[(slice(prod(direct)),)].reshape(direct), line[(slice(prod(direct), None),)].reshape(transformed)


@lowers("Conv")
def conv(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2])
    attributes, groups = node.attributes, node.attributes.get("group", 1)
    constant = node.present_inputs[1].constant
    is_fed, side = constant is None, patch_side(node)

    def is_depthwise(w: Tensor | Array) -> bool:
        return w.shape[:2] == (groups, 1) and groups > 1 and w.ndim <= 4

    # The depthwise kernel skips the pads, which is the same as multiplying their zeros only by finite weights.
    if constant is not None and is_depthwise(constant) and not np.isfinite(constant).all():
        raise Declined("its depthwise filters are not finite")

    def pack_filters(w: Tensor) -> Tensor:
        if is_depthwise(w):
            return w.recorder.copy(w.moveaxis(0, -1))
        depth = prod(w.shape[1:])
        direct = pack(w.moveaxis(1, -1).reshape((groups, w.shape[0] // groups, depth)).moveaxis(1, 2))
        if not (side and w.recorder.winograd):
            return bfloat16_bits(direct) if w.recorder.bfloat16 and not is_fed else direct
        transformed = winograd.pack_filters(w, side)
        line = w.recorder.empty((direct.size + transformed.size,))
        for part, panels in zip(_both_panels(line, w.shape[1], w.shape[0], side), (direct, transformed), strict=True):
            assign(part, panels.reshape(part.shape))
        return line

    def emit(x: Tensor, w: Tensor, bias: Tensor | None = None, *, packed: Callable[[], Tensor]) -> Unfinished:
        windows = conv_windows(x.shape, w.shape, shape_of(bias), **attributes)
        shape = (x.shape[0], w.shape[0], *windows.output)

        def finish(epilogue: Epilogue) -> Tensor:
            epilogue = epilogue.after_adding(bias and bias.reshape((bias.size, *[1] * (x.ndim - 2))))
            if not is_depthwise(w):
                return _convolve(x, packed(), windows, shape, epilogue, side if x.recorder.winograd else 0)
            if is_fed:
                unpadded = replace(windows, pads_begin=(0,) * (x.ndim - 2), pads_end=(0,) * (x.ndim - 2))
                return per_channel(padded_image(x, windows).moveaxis(-1, 1), unpadded, "weighted", packed(), epilogue)
            return per_channel(x, windows, "weighted", packed(), epilogue)

        return Unfinished(shape, finish)

    return Lowering("convolution", emit, takes_epilogue=True, weights=(1,), pack=pack_filters, variant=(is_fed, side))


def _overlap_add(out: Tensor, patches: Tensor, windows: Windows) -> None:
    """Adds [groups, N, *positions, *taps, C] into [groups, N, *spatial, C].

    Taps that span less than a stride never meet, so each such set is one launch.
    """
    rank = len(windows.kernel)
    positions, apart = patches.shape[2 : 2 + rank], list(map(ceil_div, windows.strides, windows.dilations))
    targets = window_view(out, windows, positions, windows.kernel)
    for firsts in itertools.product(*map(range, [0] * rank, windows.kernel, apart)):
        taps = (*[slice(None)] * (2 + rank), *(slice(first, first + n) for first, n in zip(firsts, apart, strict=True)))
        map_into(targets[taps], ADD, targets[taps], patches[taps])


@lowers("ConvTranspose")
def conv_transpose(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2])
    attributes, groups = node.attributes, node.attributes.get("group", 1)

    def pack_filters(w: Tensor) -> Tensor:
        return pack(w.moveaxis(1, -1).reshape((groups, w.shape[0] // groups, prod(w.shape[1:]))))

    def emit(x: Tensor, w: Tensor, bias: Tensor | None = None, *, packed: Callable[[], Tensor]) -> Tensor:
        windows = conv_transpose_windows(x.shape, w.shape, shape_of(bias), **attributes)
        recorder, (batch, _, *sizes) = x.recorder, x.shape
        patches = recorder.empty((groups, batch * prod(sizes), prod(w.shape[1:])))
        pixels = by_group(x.moveaxis(1, -1).with_dense_lines(), groups)
        multiply(Rows(pixels, 1, x.ndim - 1), packed(), patches, Epilogue())

        kept = [slice(begin, begin + size) for begin, size in zip(windows.pads_begin, windows.output, strict=True)]
        uncropped = [max(windows.reach(axis, size), kept[axis].stop) for axis, size in enumerate(sizes)]
        out = recorder.empty((batch, *uncropped, groups * w.shape[1]))
        assign(out, bias or recorder.tensor(np.zeros((), FLOAT32)))
        _overlap_add(by_group(out, groups), patches.reshape((groups, batch, *sizes, *w.shape[2:], w.shape[1])), windows)
        return out[(slice(None), *kept)].moveaxis(-1, 1)

    return Lowering("convolution", emit, weights=(1,), pack=pack_filters)
