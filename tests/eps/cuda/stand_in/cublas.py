"""The few functions of cuBLAS that the provider calls, behind the C signatures of cublas_api.h."""

from ctypes import CFUNCTYPE, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from itertools import count

import ml_dtypes
import numpy as np

from tests.eps.cuda.stand_in import device

SUCCESS, NOT_INITIALIZED, INVALID_VALUE, NOT_SUPPORTED = 0, 1, 7, 15
COMPUTE_32F, COMPUTE_64F, COMPUTE_32F_FAST_TF32 = 68, 70, 77
_TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
_COMBINATIONS = {(0, COMPUTE_32F), (0, COMPUTE_32F_FAST_TF32), (1, COMPUTE_64F), (2, COMPUTE_32F), (14, COMPUTE_32F)}
_OPERAND = c_void_p, c_int, c_int, c_longlong  # Address, type, leading dimension, and stride between matrices.
GEMM = CFUNCTYPE(c_int, c_void_p, *[c_int] * 5, c_void_p, *_OPERAND * 2, c_void_p, *_OPERAND, *[c_int] * 3)

handles = {}  # The stream of each that is alive, and whether it has a workspace.
destroyed_on = []  # The GPU that was current, for each handle that is gone.
_numbers = count(1)


@CFUNCTYPE(c_int, c_void_p)
def cublasCreate_v2(result):
    handle = c_void_p.from_address(result).value = next(_numbers)
    handles[handle] = 0, False
    return SUCCESS


@CFUNCTYPE(c_int, c_void_p)
def cublasDestroy_v2(handle):
    destroyed_on.append(device.runtime.getDevice())
    return SUCCESS if handles.pop(handle, None) else NOT_INITIALIZED


@CFUNCTYPE(c_int, c_void_p, c_int)
def cublasSetMathMode(handle, mode):
    return SUCCESS if handle in handles else NOT_INITIALIZED


@CFUNCTYPE(c_int, c_void_p, c_void_p)
def cublasSetStream_v2(handle, stream):
    handles[handle] = stream or 0, False  # It also forgets the workspace.
    return SUCCESS


@CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)
def cublasSetWorkspace_v2(handle, workspace, size):
    handles[handle] = handles[handle][0], True
    return INVALID_VALUE if workspace % 256 else SUCCESS


def _matrices(operand, batch, rows, columns, transposed):
    """Column-major. NumPy refuses a view that leaves the block."""
    address, code, leading, stride = operand
    if transposed:
        return _matrices(operand, batch, columns, rows, False).swapaxes(1, 2)
    if leading < max(rows, 1) or stride < 0:
        raise ValueError
    size = np.dtype(_TYPES[code]).itemsize
    strides = stride * size, size, leading * size
    return np.ndarray((batch, rows, columns), _TYPES[code], device.bytes_at(address), strides=strides)


@GEMM
def cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, *rest):
    first, second, beta, third, (batch, compute, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    if handle not in handles:
        return NOT_INITIALIZED
    stream = device.streams[handles[handle][0]]
    is_safe = stream is device.get_current_stream() and (handles[handle][1] or not stream.is_capturing())
    if not is_safe or (first[1], compute) not in _COMBINATIONS or first[1] != second[1]:
        return NOT_SUPPORTED
    if third[1] not in (first[1], 1 if compute == COMPUTE_64F else 0):
        return NOT_SUPPORTED
    try:
        a, b = _matrices(first, batch, m, k, transa), _matrices(second, batch, k, n, transb)
        c = _matrices(third, batch, m, n, False)
    except (TypeError, ValueError):
        return INVALID_VALUE
    scalar, wide = (c_double, np.float64) if compute == COMPUTE_64F else (c_float, np.float32)
    alpha, beta = (scalar.from_address(address).value for address in (alpha, beta))

    def rounded(x):
        x = x.astype(wide, copy=False)
        return (x.view(np.int32) & ~0x1FFF).view(wide) if compute == COMPUTE_32F_FAST_TF32 else x

    def multiply():
        with np.errstate(all="ignore"):
            c[...] = alpha * (rounded(a) @ rounded(b)) + (beta * c.astype(wide) if beta else 0)

    device.enqueue(multiply, stream)
    return SUCCESS
