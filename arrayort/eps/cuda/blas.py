"""Products of floats, on a cuBLAS handle of the session's own.

CuPy's `matmul` cannot be captured in a graph, chooses TF32 for the whole process, and widens stacks of float16.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import addressof, byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

from arrayort.array.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from arrayort.array.protocol import DType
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
# The factors 1 and 0, which cuBLAS takes by address.
_FLOAT_FACTORS, _DOUBLE_FACTORS = (c_float * 2)(1, 0), (c_double * 2)(1, 0)
# Where `product_arguments` lie among a recorder's words, which has a base before each of the three pointers.
PRODUCT_WORDS = [word for word in range(25) if word not in (6, 11, 17)]
_WORKSPACE_BYTES = 32 << 20  # What NVIDIA advises for Hopper. Without one, a captured product would allocate.


@cache
def library() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    cublas = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    for name, arguments in _SIGNATURES.items():
        getattr(cublas, name).argtypes = arguments
    return cublas


class Layout(NamedTuple):
    """How a stack of matrices lies in memory, in elements."""

    is_transposed: bool
    leading: int
    stride: int


def layout_of(shape: Shape, strides: Shape) -> Layout | None:
    """None if cuBLAS cannot read it where it is."""
    (*batch, rows, columns), (*steps, down, across) = shape, strides
    stacked = [(size, step) for size, step in zip(batch, steps, strict=True) if size > 1]
    stride = expected = stacked[-1][1] if stacked else 0
    for size, step in reversed(stacked):
        if step != expected or step < 0:
            return None
        expected *= size
    if (across == 1 or columns == 1) and (rows == 1 or columns <= down < _INT_LIMIT):
        return Layout(False, down if rows > 1 else columns, stride)
    if (down == 1 or rows == 1) and rows <= across < _INT_LIMIT:
        return Layout(True, across, stride)
    return None


class Matrices(NamedTuple):
    first: Any  # What stands for the address of the first element.
    dtype: DType
    layout: Layout


def product_arguments(a: Matrices, b: Matrices, y: Matrices, sizes: Shape, use_tf32: bool) -> tuple[Any, ...]:
    """Of cublasGemmStridedBatchedEx after its handle, for `y = a @ b`. `sizes` are batch, rows, depth, columns."""
    batch, rows, depth, columns = sizes
    if any(size >= _INT_LIMIT for size in sizes):
        raise Fail(
            f"cuBLAS cannot multiply {[batch, rows, depth]} by {[batch, depth, columns]}: a size is over 32 bits"
        )
    factors, compute = _FLOAT_FACTORS, _COMPUTE_32F_FAST_TF32 if use_tf32 and a.dtype == FLOAT32 else _COMPUTE_32F
    if a.dtype == FLOAT64:
        factors, compute = _DOUBLE_FACTORS, _COMPUTE_64F  # type: ignore[assignment]
    one, zero = addressof(factors), addressof(factors) + ctypes.sizeof(factors) // 2
    left, right, result = ((x.first, _TYPES[x.dtype], x.layout.leading, x.layout.stride) for x in (a, b, y))
    # cuBLAS is column-major, so it computes the transpose, from the operands in the other order.
    operation = b.layout.is_transposed, a.layout.is_transposed, columns, rows, depth
    return *operation, one, *right, *left, zero, *result, batch, compute, _DEFAULT_ALGORITHM


class Blas:
    """Narrow floats accumulate in float32. It follows CuPy's current stream, and loads cuBLAS at the first product."""

    def __init__(self, cupy: Any, use_tf32: bool) -> None:
        self._cupy, self._use_tf32 = cupy, use_tf32
        self.has_bfloat16 = int(cupy.cuda.Device().compute_capability) >= 80
        self._handle = c_void_p()
        self._in_use: dict[str, Any] = {}  # The handle's stream and workspace, which must outlast it.

    def multiplier(self) -> Callable[[Sequence[int]], None]:
        """A function of `product_arguments`, for the current stream."""
        self._follow_stream()
        gemm, handle = self._library.cublasGemmStridedBatchedEx, self._handle

        def multiply(arguments: Sequence[int]) -> None:
            if status := gemm(handle, *arguments):
                _check("cublasGemmStridedBatchedEx", status)

        return multiply

    def matmul(self, a: Any, b: Any) -> Any:
        """Of CuPy's arrays, by NumPy's shape rules."""
        cupy, shape = self._cupy, matmul_shape(a.shape, b.shape)
        if a.dtype == BFLOAT16 and not self.has_bfloat16:
            return self.matmul(a.astype(FLOAT32), b.astype(FLOAT32)).astype(BFLOAT16)
        if a.shape[-1] == 0 or 0 in shape:
            return cupy.zeros(shape, a.dtype)
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        batch, (rows, depth), columns = shape[: max(a.ndim, b.ndim) - 2], a.shape[-2:], b.shape[-1]
        y = cupy.empty(shape, a.dtype)
        operands = self._readable(a, batch), self._readable(b.astype(a.dtype, copy=False), batch)
        left, right, result = (
            Matrices(x.data.ptr, x.dtype, layout)
            for x, layout in (*operands, (y, Layout(False, columns, rows * columns)))
        )
        self.multiplier()(product_arguments(left, right, result, (prod(batch), rows, depth, columns), self._use_tf32))
        return y

    def _readable(self, x: Any, batch: Shape) -> tuple[Any, Layout]:
        """Copies `x` only if it must, and broadcasts it in memory only if that is not enough."""
        shape = (*batch, *x.shape[-2:])
        stacked = x if x.shape == shape else self._cupy.broadcast_to(x, shape)
        if layout := layout_of(shape, tuple([stride // x.itemsize for stride in stacked.strides])):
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
