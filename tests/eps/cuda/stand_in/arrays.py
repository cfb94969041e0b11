"""The stand-in's array. It has only what CuPy's has, and mixes with NumPy's no more than that does."""

import operator
from math import prod
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tests.eps.cuda.stand_in import device

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def _supported(dtype):
    dtype = np.dtype(dtype)
    if dtype != _BFLOAT16 and dtype.char not in "?bhilqBHILQefdFD":
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype


def empty(shape, dtype=float):
    shape, dtype = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape])), _supported(dtype)
    memory = device.alloc(prod(shape) * dtype.itemsize)
    raw = memory.block[: prod(shape) * dtype.itemsize]
    return ndarray.holding(raw.view(dtype).reshape(shape), memory)


def operand(x):
    """What a kernel may read: an array on the current GPU, or a scalar."""
    if isinstance(x, ndarray):
        if x._memory.device_id != device.runtime.getDevice():
            raise ValueError(f"the array is on GPU {x._memory.device_id}, which is not the current one")
        return x._values
    if isinstance(x, np.generic):
        _supported(x.dtype)
    elif not isinstance(x, int | float | complex):
        raise TypeError(f"Unsupported type {type(x)}")
    return x


def array_operand(x):
    if not isinstance(x, ndarray):
        raise TypeError(f"expected a device array, not {type(x)}")
    return operand(x)


def plain(*settings):
    """Axes, sizes and the like are Python's."""
    for setting in settings:
        if isinstance(setting, ndarray):
            raise TypeError("'ndarray' object cannot be interpreted as an integer")
        if isinstance(setting, tuple | list):
            plain(*setting)
    return settings


def computed(function, *arguments, **keywords):
    """One launch, into a new array."""

    def evaluate():
        with np.errstate(all="ignore"):
            return np.asarray(function(*arguments, **keywords))

    ready = [evaluate()]
    result = empty(ready[0].shape, ready[0].dtype)
    target = result._values
    if device.get_current_stream().is_capturing():
        ready.clear()
    device.enqueue(lambda: np.copyto(target, ready.pop() if ready else evaluate()))
    return result


def upload(values):
    result = empty(values.shape, values.dtype)
    result.set(values)
    return result


def elementwise(function):
    def ufunc(*operands, out=None, dtype=None):
        result = computed(function, *map(operand, operands), **({} if dtype is None else {"dtype": dtype}))
        if out is None:
            return result
        target, source = array_operand(out), result._values
        if not np.can_cast(source.dtype, target.dtype, "same_kind"):
            raise TypeError(f"output (typecode '{source.dtype.char}') could not be coerced to '{target.dtype.char}'")
        out[...] = result
        return out

    return ufunc


def remainder(a, b):
    """CuPy's formula, which loses digits and infinities."""
    dtype = np.result_type(a, b)
    return np.remainder(a, b) if dtype.kind in "iu" else np.asarray(a - np.floor(a / b) * b, dtype)


def _shift(function):
    """C++ leaves a count outside the width undefined. This wraps it, which NumPy does not."""
    return lambda x, count: function(x, count % (8 * np.result_type(x, count).itemsize))


def _reduction(name, *allowed):
    def method(self, axis=None, dtype=None, **keywords):
        keywords |= {} if dtype is None else {"dtype": dtype}
        if name.startswith("cum") and np.dtype(keywords.get("dtype", self.dtype)) == _BFLOAT16:
            raise TypeError(f"CuPy's {name} does not compile for bfloat16")
        if unknown := keywords.keys() - allowed:
            raise TypeError(f"{name}() got unexpected keyword arguments {unknown}")
        return computed(getattr(np, name), operand(self), *plain(axis), **keywords)

    return method


def _view(name):
    return lambda self, *settings: self.viewing(getattr(self._values, name)(*plain(*settings)))


def _scalar(convert):
    def method(self):
        if self.ndim and convert is not bool:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return convert(self.get())

    return method


def resolved(values, index):
    """A function that gives NumPy's index, with arrays wrapped into range as CuPy's are."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, list | np.ndarray):
            part = upload(np.asarray(part))
        if isinstance(part, slice):
            plain(part.start, part.stop, part.step)
        parts += part.nonzero() if isinstance(part, ndarray) and part.dtype == bool else [part]
    if not any(part is ... for part in parts):
        parts.append(...)
    spanned = values.ndim - sum(part is not None and part is not ... for part in parts)
    axes = np.cumsum([0, *(spanned if part is ... else part is not None for part in parts)])
    raw = [operand(part) if isinstance(part, ndarray) else part for part in parts]

    def current():
        return tuple(
            part.astype(np.int64) % values.shape[axis] if isinstance(part, np.ndarray) else part
            for part, axis in zip(raw, axes, strict=False)
        )

    if any(isinstance(part, np.ndarray) and part.dtype.kind not in "iu" for part in raw):
        raise IndexError("arrays used as indices must be of integer or boolean type")
    return current, parts


class ndarray:
    __slots__ = ("__weakref__", "_memory", "_values")
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype, memptr, strides=None):
        """NumPy refuses a view that leaves the block."""
        self._memory, offset = memptr, memptr.ptr - memptr.block.ctypes.data if memptr.ptr else 0
        self._values = np.ndarray(shape, _supported(dtype), memptr.block, offset, strides if memptr.ptr else None)

    @staticmethod
    def holding(values, memory):
        array = object.__new__(ndarray)
        array._values, array._memory = values, memory
        return array

    def viewing(self, values):
        return ndarray.holding(values, self._memory)

    shape, dtype, ndim, size, nbytes, itemsize, strides = (
        property(operator.attrgetter(f"_values.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides")
    )
    data = property(lambda self: self._memory + (self._memory.ptr and self._values.ctypes.data - self._memory.ptr))
    device = property(lambda self: device.Device(self._memory.device_id))
    T, real, imag = (
        property(lambda self, name=name: self.viewing(getattr(self._values, name))) for name in ("T", "real", "imag")
    )
    transpose, swapaxes, squeeze = map(_view, ("transpose", "swapaxes", "squeeze"))
    max, min, argmax, argmin, any, all = (
        _reduction(name, "keepdims") for name in ("max", "min", "argmax", "argmin", "any", "all")
    )
    sum, prod, mean, var = (_reduction(name, "keepdims", "dtype") for name in ("sum", "prod", "mean", "var"))
    cumsum, cumprod = (_reduction(name, "dtype") for name in ("cumsum", "cumprod"))
    __bool__, __int__, __float__ = map(_scalar, (bool, int, float))

    @property
    def flags(self):
        return SimpleNamespace(c_contiguous=self._values.flags.c_contiguous, f_contiguous=self._values.flags.fnc)

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[position] for position in range(len(self)))

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__ | {"data": (self.data.ptr, False)}

    def __dlpack_device__(self):
        return 2, self._memory.device_id

    def __dlpack__(self, **keywords):
        return self.viewing(self._values)

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise TypeError(f"cannot set {self.dtype}{list(self.shape)} to {arr!r}")
        device.refuse_capture("an upload", stream)
        device.counts.update({"uploads": 1, "uploaded bytes": arr.nbytes})
        device.streams_used.add((stream or device.get_current_stream()).ptr)
        self._values[...] = arr

    def get(self):
        device.wait()
        device.counts["downloads"] += 1
        return self._values.copy()

    def tolist(self):
        return self.get().tolist()

    def item(self):
        return self.get().item()

    def view(self, dtype):
        return self.viewing(self._values.view(_supported(dtype)))

    def reshape(self, *shape):
        try:
            return self.viewing(self._values.reshape(*plain(*shape), copy=False))
        except ValueError:
            copy = self.copy()
            return copy.viewing(copy._values.reshape(*shape))

    def ravel(self):
        return (self if self.flags.c_contiguous else self.copy()).reshape(-1)

    def copy(self):
        """Alone of the methods, it takes an array from another GPU."""
        return computed(np.copy, self._values)

    def astype(self, dtype, order="K", copy=True):
        if not copy and self.dtype == dtype and (order == "K" or self.flags.c_contiguous):
            return self
        axes = np.argsort([-abs(stride) for stride in self.strides], kind="stable") if order == "K" else None
        if axes is None or self.flags.c_contiguous:
            return computed(np.ndarray.astype, operand(self), _supported(dtype))
        return computed(np.ndarray.astype, operand(self).transpose(axes), _supported(dtype)).transpose(axes.argsort())

    def fill(self, value):
        self[...] = value

    def clip(self, min=None, max=None):
        return computed(np.clip, operand(self), *(bound if bound is None else operand(bound) for bound in (min, max)))

    def repeat(self, repeats, axis=None):
        return computed(np.repeat, operand(self), operator.index(repeats), axis)

    def take(self, indices, axis=None):
        source = self.ravel() if axis is None else self
        return source[(slice(None),) * ((axis or 0) % source.ndim) + (indices,)]

    def nonzero(self):
        device.wait()
        return tuple(computed(np.copy, positions) for positions in operand(self).nonzero())

    def __getitem__(self, index):
        values = self._values
        current, parts = resolved(values, index)
        if any(isinstance(part, ndarray) for part in parts):
            operand(self)
            return computed(lambda: values[current()])
        return self.viewing(values[current()])

    def __setitem__(self, index, value):
        values, source = operand(self), operand(value)
        current, _ = resolved(values, index)

        def store():
            with np.errstate(all="ignore"):
                values[current()] = source

        device.enqueue(store)


def _define_operators():
    arithmetic = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power}
    arithmetic |= {"floordiv": np.floor_divide, "mod": remainder}
    arithmetic |= {"lshift": _shift(np.left_shift), "rshift": _shift(np.right_shift)}
    arithmetic |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    for name, function in arithmetic.items():
        ufunc = elementwise(function)
        setattr(ndarray, f"__{name}__", lambda a, b, ufunc=ufunc: ufunc(a, b))
        setattr(ndarray, f"__r{name}__", lambda b, a, ufunc=ufunc: ufunc(a, b))
        setattr(ndarray, f"__i{name}__", lambda a, b, ufunc=ufunc: ufunc(a, b, out=a))
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
        setattr(ndarray, f"__{name}__", elementwise(getattr(operator, name)))


_define_operators()
