"""The array module over PyTorch: the standard's adapter, with PyTorch's own kernels for the heavy layers."""

from collections.abc import Callable, Sequence
from math import inf, nan, sqrt
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from arrayort.array.dtypes import FLOAT32, accumulator
from arrayort.array.protocol import Array, DType
from arrayort.array.standard import ArrayApiModule
from arrayort.array.standard_array import StandardArray
from arrayort.errors import InvalidArgument, message_of
from arrayort.limits import check_size
from arrayort.ops.checks.windows import Windows
from arrayort.ops.normalization import statistics_of

_UNSIGNED = ("uint16", "uint32", "uint64")  # PyTorch stores these, but has little arithmetic for them.
_FLOAT8 = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
_LACKING = {"mps": ("float64", "complex128", *_FLOAT8)}
_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
_E4M3_OVERFLOW = 464  # Halfway from the greatest float8_e4m3fn to the next step.
_ABSORBING = -1e30  # Added to any ordinary score, a number below this stays as it is.


def _padding(x: StandardArray, windows: Windows) -> tuple[Sequence[int], list[int]]:
    """What the windows need before and after each spatial axis. A negative width crops."""
    reaches = (windows.reach(axis, count) for axis, count in enumerate(windows.output))
    sizes = zip(reaches, windows.pads_begin, x.shape[2:], strict=True)
    return windows.pads_begin, [reach - begin - size for reach, begin, size in sizes]


def _padded(x: StandardArray, windows: Windows, fill: float, most: Sequence[float]) -> tuple[Any, Sequence[int]]:
    """The input, and the even padding that is left to PyTorch's kernel, which takes at `most` so much."""
    begins, ends = _padding(x, windows)
    axes = zip(begins, ends, windows.strides, most, strict=True)
    if all(0 <= begin <= limit and 0 <= begin - end < stride for begin, end, stride, limit in axes):
        return x.native, begins
    check_size([*x.shape[:2], *map(sum, zip(begins, x.shape[2:], ends, strict=True))], x.dtype.itemsize)
    widths = [width for pair in zip(begins[::-1], ends[::-1], strict=True) for width in pair]
    return functional.pad(x.native, widths, value=fill), [0] * len(begins)


def _is_image(x: StandardArray) -> bool:
    return x.dtype.kind == "f" and 3 <= x.ndim <= 5 and x.size > 0


def _convolved(xp: Any, x: StandardArray, w: StandardArray, windows: Windows, group: int) -> Any:
    if not (_is_image(x) and w.size):
        return NotImplemented
    check_size((x.shape[0], w.shape[0], *windows.output), x.dtype.itemsize)
    image, padding = _padded(x, windows, 0, [inf] * (x.ndim - 2))
    convolve = getattr(functional, f"conv{x.ndim - 2}d")
    return x.like(convolve(image, w.native, None, windows.strides, padding, windows.dilations, group))


def _transposed_convolution(
    xp: Any, x: StandardArray, w: StandardArray, bias: StandardArray | None, windows: Windows, group: int
) -> Any:
    if not (_is_image(x) and w.size):
        return NotImplemented
    reaches = [windows.reach(axis, size) for axis, size in enumerate(x.shape[2:])]
    check_size((x.shape[0], w.shape[1] * group, *map(max, reaches, windows.output)), x.dtype.itemsize)
    convolve = getattr(functional, f"conv_transpose{x.ndim - 2}d")
    y = convolve(x.native, w.native, None, windows.strides, 0, 0, group, windows.dilations)
    axes = list(zip(windows.pads_begin, windows.output, reaches, strict=True))
    y = functional.pad(y, [width for begin, size, reach in axes[::-1] for width in (-begin, begin + size - reach)])
    return x.like(y if bias is None else y + bias.native.reshape(-1, *[1] * len(axes)))


def _pooled(xp: Any, x: StandardArray, windows: Windows, pooling: str) -> Any:
    if pooling != "max" or not _is_image(x) or 0 in windows.output:
        return NotImplemented
    image, padding = _padded(x, windows, -inf, [size // 2 for size in windows.kernel])
    pool = getattr(functional, f"max_pool{x.ndim - 2}d")
    return x.like(pool(image, windows.kernel, windows.strides, padding, windows.dilations))


def _standardized(xp: Any, x: StandardArray, axis: int, epsilon: float, centred: bool) -> Any:
    if not x.size:
        return NotImplemented
    normalize = functional.layer_norm if centred else functional.rms_norm
    y = normalize(x.native, x.shape[axis:], eps=epsilon)
    return x.like(y), lambda: statistics_of(xp, x, axis, epsilon, centred)[1:]  # type: ignore[arg-type]


def _softmax_along(xp: Any, x: StandardArray, axis: int) -> Any:
    return x.like(torch.softmax(x.native, axis))


def _gaussian_gated(xp: Any, x: StandardArray, approximate: str) -> Any:
    if approximate == "tanh":
        return x.like(functional.gelu(x.native, approximate=approximate))
    # PyTorch's own takes a rougher erf on the CPU, which is 0.2% off in the negative tail.
    y = (x.native * sqrt(0.5)).erf_()
    return x.like(torch.add(xp.operand(0.5, x.dtype), y, alpha=0.5, out=y).mul_(x.native))


def _attended(
    xp: Any,
    query: StandardArray,
    key_t: StandardArray,
    value: StandardArray,
    shape: Sequence[int],
    scoring: Any,
    nan_to_zero: bool,
) -> Any:
    is_plain = len(shape) > 2 and query.shape[:-2] == key_t.shape[:-2] == value.shape[:-2] == tuple(shape[:-2])
    if not is_plain or query.shape[-2] != shape[-2] or key_t.shape[-1] != shape[-1] or 0 in (*shape, query.size):
        return NotImplemented
    bias = None if scoring.bias is None else scoring.bias.astype(query.dtype, copy=False)
    if scoring.keep is not None:
        if not scoring.fill <= _ABSORBING:
            return NotImplemented
        zero = query.dtype.type(0)
        hiding = xp.where(scoring.keep, *((scoring.fill, zero) if scoring.invert_keep else (zero, scoring.fill)))
        bias = hiding if bias is None else hiding + bias
    mask = None if bias is None else bias.native.expand(*shape)
    y = functional.scaled_dot_product_attention(query.native, key_t.native.mT, value.native, mask, scale=scoring.scale)
    # The definition decides where a mask or `nan_to_zero` hides a NaN.
    if (nan_to_zero or scoring.keep is not None) and y.sum().isnan():
        return NotImplemented
    if bias is not None and not nan_to_zero:  # PyTorch gives zeros for a query that sees no key.
        is_blind = bias.native.isneginf().all(-1, keepdim=True)
        if not y.is_cpu or is_blind.any():  # Asking would make a GPU wait.
            y.masked_fill_(is_blind, nan)
    return query.like(y)


_OVERRIDES: dict[str, Callable[..., Any]] = {
    "attended": _attended,
    "convolved": _convolved,
    "gaussian_gated": _gaussian_gated,
    "pooled": _pooled,
    "softmax_along": _softmax_along,
    "standardized": _standardized,
    "transposed_convolution": _transposed_convolution,
}


class TorchModule(ArrayApiModule):
    overrides = _OVERRIDES

    def __init__(self, device_name: str) -> None:
        try:
            device = torch.zeros(1, device=device_name).device
        except Exception as error:  # Each of PyTorch's backends raises a class of its own.
            reason = message_of(error).partition("\n")[0]
            raise InvalidArgument(f"PyTorch cannot use the device {device_name!r}: {reason}") from None
        super().__init__(torch, device, (*_UNSIGNED, *_LACKING.get(device.type, ())))

    def converted(self, x: StandardArray, dtype: DType) -> Any:
        if dtype.name == "float8_e4m3fn" and x.dtype != dtype:  # PyTorch saturates, where ONNX may want NaN.
            x = x.astype(np.promote_types(accumulator(x.dtype), FLOAT32), copy=False)
            x = self.where(abs(x) > _E4M3_OVERFLOW, nan, x)
        return super().converted(x, dtype)

    def updated(self, native: Any, slices: Any, values: Any) -> Any:
        is_shared = native.untyped_storage().data_ptr() == values.untyped_storage().data_ptr()
        return super().updated(native, slices, values.clone() if is_shared else values)

    def downloaded(self, native: Any) -> Array:
        return native.numpy(force=True)

    def scattered(self, x: StandardArray, at: StandardArray, updates: StandardArray, reduction: str) -> StandardArray:
        if x.dtype.name in _FLOAT8 or x.dtype.kind in "bc":
            return super().scattered(x, at, updates, reduction)
        if reduction == "none":
            return x.like(x.native.scatter(0, at.native, updates.native))
        return self.holding(x.native.scatter_reduce(0, at.native, updates.native, _REDUCTIONS[reduction]), x.dtype)

    def reinterpreted(self, x: StandardArray, dtype: DType) -> StandardArray:
        if x.dtype.kind == "f" and dtype.kind == "c":
            return self.wrap(torch.complex(x.native[..., ::2], x.native[..., 1::2]))
        return super().reinterpreted(x, dtype)

    def erf(self, x: StandardArray) -> StandardArray:
        return self.holding(torch.erf(x.native), x.dtype)

    def einsum(self, equation: str, *operands: StandardArray, optimize: bool = True) -> StandardArray:
        if operands[0].dtype.kind != "f":
            return super().einsum(equation, *operands)
        return operands[0].like(torch.einsum(equation, *[x.native for x in operands]))

    def matmul(self, a: StandardArray, b: StandardArray) -> StandardArray:
        if a.dtype.kind in "iu" and self.device.type != "cpu":  # PyTorch multiplies integers only there.
            return self.asarray(np.matmul(self.to_host(a), self.to_host(b)))
        return super().matmul(a, b)
