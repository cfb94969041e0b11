"""Products of floats, on a cuBLAS handle of the session's own.

CuPy's `matmul` cannot be captured in a graph, chooses TF32 for the whole process, and widens stacks of float16.
"""

import ctypes
import weakref
from ctypes import byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

from arrayort.array.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from arrayort.eps.cuda.captures import capture_guard
from arrayort.errors import Fail
from arrayort.ops.checks import Shape
from arrayort.ops.checks.matmul import matmul_shape

# From library_types.h and cublas_api.h.
_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2, BFLOAT16: 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_DEFAULT_ALGORITHM = -1
_MATRICES = (c_void_p, c_int, c_int, c_longlong)
_SIGNATURES = {
    "cublasCreate_v2": (c_void_p,),
    "cublasDestroy_v2": (c_void_p,),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmStridedBatchedEx": (
        c_void_p,
        *[c_int] * 5,
        c_void_p,
        *_MATRICES * 2,
        c_void_p,
        *_MATRICES,
        *[c_int] * 3,
    ),
}
_INT_LIMIT = 2**31
_WORKSPACE_BYTES = 32 << 20  # What NVIDIA advises for Hopper. Without one, a captured product would allocate.


@cache
def library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    cublas = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, arguments in _SIGNATURES.items():
        getattr(cublas, name).argtypes = arguments
    return cublas


class _Layout(NamedTuple):
    """How a stack of matrices lies in memory, in elements."""

    is_transposed: bool
    leading: int
    stride: int


def _layout(shape: Shape, strides: Shape, itemsize: int) -> _Layout | None:
    """None if cuBLAS cannot read it where it is."""
    (*batch, rows, columns), (*steps, down, across) = shape, (stride // itemsize for stride in strides)
    stacked = [(size, step) for size, step in zip(batch, steps, strict=True) if size > 1]
    stride = expected = stacked[-1][1] if stacked else 0
    for size, step in reversed(stacked):
        if step != expected or step < 0:
            return None
        expected *= size
    if (across == 1 or columns == 1) and (rows == 1 or columns <= down < _INT_LIMIT):
        return _Layout(False, down if rows > 1 else columns, stride)
    if (down == 1 or rows == 1) and rows <= across < _INT_LIMIT:
        return _Layout(True, across, stride)
    return None


class Blas:
    """Narrow floats accumulate in float32. It follows CuPy's current stream, and loads cuBLAS at the first product."""

    def __init__(self, cupy: Any, use_tf32: bool) -> None:
        self._cupy = cupy
        self._computes = {FLOAT64: _COMPUTE_64F, FLOAT32: _COMPUTE_32F_FAST_TF32 if use_tf32 else _COMPUTE_32F}
        self._has_bfloat16 = int(cupy.cuda.Device().compute_capability) >= 80
        self._handle = c_void_p()
        self._in_use: dict[str, Any] = {}  # The handle's stream and workspace, which must outlast it.

    def matmul(self, a: Any, b: Any, addend: Any = None, alpha: float = 1.0, beta: float = 1.0) -> Any:
        """`alpha * a @ b + beta * addend` by NumPy's shape rules, rounded once. `addend` broadcasts to the product."""
        cupy, shape = self._cupy, matmul_shape(a.shape, b.shape)
        if a.dtype == BFLOAT16 and not self._has_bfloat16:
            return self.matmul(a.astype(FLOAT32), b.astype(FLOAT32), addend, alpha, beta).astype(BFLOAT16)
        if a.shape[-1] == 0 or 0 in shape:
            return cupy.zeros(shape, a.dtype) if addend is None else cupy.zeros(shape, a.dtype) + addend * beta
        y = cupy.empty(shape, a.dtype)
        if addend is not None:
            y[...] = addend
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        batch = shape[: max(a.ndim, b.ndim) - 2]
        self._gemm(a, b.astype(a.dtype, copy=False), y, batch, alpha, 0.0 if addend is None else beta)
        return y

    def _gemm(self, a: Any, b: Any, y: Any, batch: Shape, alpha: float, beta: float) -> None:
        (rows, depth), columns, code = a.shape[-2:], b.shape[-1], _TYPES[a.dtype]
        if max(rows, columns, depth, prod(batch)) >= _INT_LIMIT:
            raise Fail(f"cuBLAS cannot multiply {list(a.shape)} by {list(b.shape)}: a size is over 32 bits")
        (a, left), (b, right) = self._readable(a, batch), self._readable(b, batch)
        scalar = c_double if a.dtype == FLOAT64 else c_float
        self._follow_stream()
        # cuBLAS is column-major, so it computes the transpose, from the operands in the other order.
        self._call(
            "cublasGemmStridedBatchedEx",
            *(right.is_transposed, left.is_transposed, columns, rows, depth, byref(scalar(alpha))),
            *(b.data.ptr, code, right.leading, right.stride),
            *(a.data.ptr, code, left.leading, left.stride),
            *(byref(scalar(beta)), y.data.ptr, code, columns, rows * columns),
            *(prod(batch), self._computes.get(a.dtype, _COMPUTE_32F), _DEFAULT_ALGORITHM),
        )

    def _readable(self, x: Any, batch: Shape) -> tuple[Any, _Layout]:
        """Copies `x` only if it must, and broadcasts it in memory only if that is not enough."""
        shape = (*batch, *x.shape[-2:])
        stacked = x if x.shape == shape else self._cupy.broadcast_to(x, shape)
        if layout := _layout(shape, stacked.strides, x.itemsize):
            return stacked, layout
        return self._readable((stacked if x.flags.c_contiguous else x).copy(), batch)

    def _follow_stream(self) -> None:
        stream, in_use = self._cupy.cuda.get_current_stream(), self._in_use
        if stream is in_use.get("stream"):
            return
        if not self._handle:
            self._library, in_use["workspace"] = library(), self._cupy.cuda.Memory(_WORKSPACE_BYTES)
            _check("cublasCreate_v2", self._library.cublasCreate_v2(byref(self._handle)))
            destroy = partial(_destroy, self._library, self._handle, self._cupy.cuda.Device(), in_use)
            weakref.finalize(self, capture_guard(self._cupy).when_free, destroy).atexit = False
            self._call("cublasSetMathMode", _DISALLOW_REDUCED_PRECISION_REDUCTION)
        self._call("cublasSetStream_v2", stream.ptr)
        self._call("cublasSetWorkspace_v2", in_use["workspace"].ptr, _WORKSPACE_BYTES)  # A new stream resets it.
        in_use["stream"] = stream

    def _call(self, name: str, *arguments: object) -> None:
        _check(name, getattr(self._library, name)(self._handle, *arguments))


def _destroy(cublas: Any, handle: c_void_p, device: Any, in_use: dict[str, Any]) -> None:
    """cuBLAS waits for the whole GPU here."""
    with device:
        cublas.cublasDestroy_v2(handle)
        in_use.clear()


def _check(name: str, status: int) -> None:
    if status:
        raise Fail(f"{name} failed with cuBLAS status {status}")
