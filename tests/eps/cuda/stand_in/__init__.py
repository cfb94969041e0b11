"""A strict stand-in for CuPy, computing with NumPy. What it lacks or refuses, the CUDA provider must not use.

It counts copies and waits in `counts`. Kernel source goes to the simulator.
"""

import math
from types import SimpleNamespace

import numpy as np

from tests.eps.cuda.stand_in import device as cuda
from tests.eps.cuda.stand_in.arrays import (
    array_operand,
    computed,
    elementwise,
    empty,
    ndarray,
    operand,
    plain,
    resolved,
    upload,
)
from tests.eps.cuda.stand_in.device import counts, streams_used
from tests.eps.cuda.stand_in.kernels import RawKernel, driver

__all__ = ["RawKernel", "counts", "cuda", "empty", "ndarray", "streams_used"]
__version__ = "stand-in"
cuda.driver = driver

_UFUNCS = """abs arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh exp expm1 floor isnan log log1p rint sign
sin sinh sqrt tan tanh copysign fmax logaddexp maximum minimum multiply"""
globals().update({name: elementwise(getattr(np, name)) for name in _UFUNCS.split()})


@elementwise
def power(a, b):
    return np.power(a, np.maximum(b, 0) if np.result_type(a, b).kind == "i" else b)


@elementwise
def fmod(a, b):
    """CuPy takes integers through float64."""
    dtype = np.result_type(a, b)
    return np.fmod(a, b, dtype=np.float64).astype(dtype) if dtype.kind in "iu" else np.fmod(a, b)


def _add_at(target, index, updates):
    if target.dtype.name not in ("int32", "int64", "uint32", "uint64", "float16", "float32", "float64"):
        raise TypeError(f"cupy.add.at does not support {target.dtype}")
    values, source = array_operand(target), operand(updates)
    current, _ = resolved(values, index)
    cuda.enqueue(lambda: np.add.at(values, current(), source))


add = elementwise(np.add)
add.at = _add_at


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray) and (interface := getattr(a, "__cuda_array_interface__", None)):
        address = interface["data"][0]
        values = np.ndarray(
            interface["shape"], interface["typestr"], cuda.bytes_at(address), 0, interface.get("strides")
        )
        return ndarray.holding(values, cuda.MemoryPointer(address))
    if not isinstance(a, ndarray):
        return upload(np.asarray(a, dtype))
    if a.device.id != cuda.runtime.getDevice():
        a = a.copy()
    return a.astype(dtype or a.dtype, order or "K", copy=False)


def ascontiguousarray(a, dtype=None):
    array_operand(a)
    result = asarray(a, dtype, "C")
    return result if result.ndim else result.reshape(1)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def from_dlpack(tensor):
    return tensor.__dlpack__(stream=cuda.get_current_stream().ptr or 1)


def copyto(dst, src):
    dst[...] = src


def empty_like(a, dtype=None):
    return empty(a.shape, dtype or a.dtype)


def full(shape, fill_value, dtype=None):
    return computed(np.full, *plain(shape), operand(fill_value), dtype)


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def arange(start, stop=None, step=1, dtype=None):
    return computed(np.arange, *plain(start, stop, step), dtype=dtype)


def where(condition, x, y):
    result = computed(np.where, array_operand(condition), operand(x), operand(y))
    return result.astype(np.float32) if result.dtype.name == "bfloat16" else result


def broadcast_to(array, shape):
    view = np.broadcast_to(array_operand(array), *plain(shape))
    return array.viewing(view)


def flip(a, axis=None):
    return a.viewing(np.flip(array_operand(a), axis))


def concatenate(tup, axis=0):
    return computed(np.concatenate, list(map(array_operand, tup)), axis)


def stack(tup, axis=0):
    return concatenate([x.viewing(np.expand_dims(array_operand(x), axis)) for x in tup], axis)


def take_along_axis(a, indices, axis):
    values, positions = array_operand(a), array_operand(indices)
    return computed(lambda: np.take_along_axis(values, positions % values.shape[axis], axis))


def searchsorted(a, v, side="left"):
    return computed(np.searchsorted, array_operand(a), array_operand(v), side)


def argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable") or a.dtype.name == "bfloat16":
        raise ValueError(f"cannot sort {a.dtype} by {kind}")
    cuda.wait()  # Inside Thrust.
    return computed(np.argsort, array_operand(a), axis, "stable")


def _in_library(function):
    """cuBLAS, cuFFT and cuSOLVER, which CuPy cannot capture."""

    def call(*arguments, **keywords):
        cuda.refuse_capture(function.__name__)
        if unknown := keywords.keys() - {"optimize", "axis", "n"}:
            raise TypeError(f"{function.__name__}() got unexpected keyword arguments {unknown}")
        arguments = [operand(x) if isinstance(x, ndarray | np.ndarray) else x for x in arguments]
        return computed(function, *arguments, **keywords)

    return call


def matmul(a, b):
    if a.dtype.kind not in "iu":
        raise TypeError("products of floats must go to the session's cuBLAS handle, which can be captured")
    return computed(np.matmul, array_operand(a), array_operand(b))


def _as_strided(x, shape=None, strides=None):
    return x.viewing(np.lib.stride_tricks.as_strided(array_operand(x), shape, strides))


einsum = _in_library(np.einsum)
fft = SimpleNamespace(**{name: _in_library(getattr(np.fft, name)) for name in ("fft", "ifft", "rfft", "irfft")})
linalg = SimpleNamespace(det=_in_library(np.linalg.det))
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=_as_strided))
_erf = np.vectorize(math.erf, [float])
# As `cupyx.scipy.special`.
special = SimpleNamespace(erf=elementwise(lambda x: _erf(x).astype(x.dtype if x.dtype == "float32" else float)))
