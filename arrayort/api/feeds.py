"""Checks what the user feeds, and turns it into values that any kernel can read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from operator import attrgetter, countOf
from types import UnionType
from typing import Any

import numpy as np

from arrayort.api import dlpack
from arrayort.api.ort_value import OrtValue, held_by, memory_holding
from arrayort.array.protocol import Array, DType, Map
from arrayort.eps.devices import OrtEpDevice
from arrayort.errors import Fail, InvalidArgument, blaming, did_you_mean
from arrayort.graph.interface import Port, fits
from arrayort.graph.types import Container, ValueType, content, is_optional, tensor_within, type_name
from arrayort.limits import check_size, largest_tensor
from arrayort.ops.registry import Dimension, Type
from arrayort.runtime.executable import Resident

_form = attrgetter("dtype", "shape", "strides", "flags.aligned")
_Scalar = float | int | str | bytes | np.generic


class FeedChecker:
    def __init__(
        self,
        inputs: Sequence[Port],
        overridable: Sequence[Port],
        devices: Sequence[OrtEpDevice],
        adopt: Callable[[object], Resident | None],
    ) -> None:
        """A feed that lies in the memory of one of `devices` stays there."""
        self._devices, self._adopt = {device.memory: device for device in devices}, adopt
        self._required = dict.fromkeys(port.name for port in inputs if not is_optional(port.type)).keys()
        self._expected = {port.name: (content(port.type), port.shape) for port in (*inputs, *overridable)}
        self.names = self._expected.keys()
        self._accepted: dict[str, object] = {}  # For each input, the form of the latest array that needed no change.

    def checked(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Tensors become plain, aligned arrays in native byte order, of the declared dtypes. They may be strided."""
        if not (type(feeds) is dict and self._required <= feeds.keys()):
            self.require(feeds)
        values = {}
        for name, feed in feeds.items():
            # A Resident comes only from a binding, which has had it checked.
            if (type(feed) is np.ndarray and self._accepted.get(name) == _form(feed)) or type(feed) is Resident:
                values[name] = feed
                continue
            if feed is None and name not in self._required:
                continue
            if name not in self._expected:
                advice = did_you_mean(name, self.names)
                raise InvalidArgument(
                    f"Invalid input name: {name!r}.{advice} The model's inputs are {list(self.names)}"
                )
            expected, shape = self._expected[name]
            value = values[name] = _converted(feed, expected, name, self)
            if shape and not fits(value.shape, shape):
                raise InvalidArgument(_shape_mismatch(value, list(shape), name))
            if value is feed and type(feed) is np.ndarray:
                self._accepted[name] = _form(feed)
        return values

    def require(self, feeds: Mapping[str, Any]) -> None:
        if not isinstance(feeds, Mapping):
            raise TypeError(f"input_feed must be a dict from input names to arrays, not {type(feeds).__name__}")
        if missing := [name for name in self._required if name not in feeds]:
            typos = {name: did_you_mean(name, missing) for name in feeds if name not in self.names}
            advice = "".join(f" There is no input {name!r}.{hint}" for name, hint in typos.items() if hint)
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feeds)}).{advice}")

    def resident(self, feed: object) -> Resident | None:
        if not isinstance(feed, OrtValue):
            return self._adopt(feed)
        memory = memory_holding(feed)
        device = None if memory is None else self._devices.get(memory.device.memory)
        return None if device is None else Resident(held_by(feed), device)


def _converted(feed: object, expected: ValueType, name: str, devices: FeedChecker | None = None) -> Any:
    """The feed as a value of the `expected` type.

    Without `devices`, as within a sequence, it is brought to the host.
    """
    if feed is None:
        raise Fail(f"input '{name}' must be of type {type_name(expected)}, not None")
    if isinstance(expected, Container):
        return _container(feed.numpy() if isinstance(feed, OrtValue) else feed, expected, name)
    if isinstance(feed, np.ndarray) and feed.nbytes > largest_tensor() and 0 in feed.strides:
        with blaming(f"input '{name}'"):  # A huge broadcast view, which a kernel would copy in full.
            check_size(feed.shape, feed.itemsize)
    if type(feed) is np.ndarray and feed.dtype == expected.dtype and feed.flags.aligned and not feed.dtype.hasobject:
        return feed
    if isinstance(feed, np.ndarray):
        return _from_array(np.asarray(feed), expected, name, feed)
    if isinstance(feed, list):
        return _from_list(feed, expected, name)
    if devices is not None and (resident := devices.resident(feed)) is not None:
        if resident.tensor.dtype != expected.dtype:
            raise InvalidArgument(_dtype_mismatch(feed, resident.tensor.dtype, expected, name))
        return resident
    if isinstance(feed, OrtValue):
        held = feed.numpy()
        if not isinstance(held, np.ndarray):
            return _converted(held, expected, name)
        return _from_array(held, expected, name, feed)
    return _from_array(_foreign_array(feed, expected, name), expected, name, feed)


def _foreign_array(feed: Any, expected: Type, name: str) -> Array:
    """An array from another library's tensor or table, without a copy where that library allows."""
    kind = type(feed).__name__
    if isinstance(feed, np.generic) or not (hasattr(feed, "__dlpack__") or hasattr(feed, "__array__")):
        problem = f"input '{name}' must be a NumPy array or a list of type {type_name(expected)}, not {kind}"
        if np.isscalar(feed) or isinstance(feed, Sequence):
            problem += f". Convert it with np.array(..., {_spelled(expected)})"
        raise RuntimeError(problem)
    try:
        # DLPack has no strings, though a class that can hold them may offer it.
        by_dlpack = hasattr(feed, "__dlpack__") and not np.dtype(expected.dtype).hasobject
        return dlpack.imported(feed) if by_dlpack else np.asarray(feed)
    except Exception as error:
        raise RuntimeError(f"the {kind} for input '{name}' cannot be read as an array: {error}") from error


def _container(feed: object, expected: Container, name: str) -> Any:
    if expected.kind == "seq" and isinstance(feed, list):
        return [_converted(item, expected.element, f"{name}[{index}]") for index, item in enumerate(feed)]
    if expected.kind == "map" and isinstance(feed, Mapping):
        return _map(feed, expected, name)
    holder = "dict" if expected.kind == "map" else "list"
    message = f"input '{name}' of type {type_name(expected)} needs a {holder}, not {type(feed).__name__}"
    raise RuntimeError(message) if isinstance(feed, tuple) else InvalidArgument(message)


def _map(feed: Mapping[Any, Any], expected: Container, name: str) -> Map:
    """Keys are not cast, since a cast key could match a wrong entry or none."""
    key_kind = str if np.dtype(expected.key).hasobject else Integral
    keys, values = list(feed), list(feed.values())
    if not (_are_all(keys, key_kind) and _are_all(values, _Scalar)):
        for key, value in feed.items():
            if not isinstance(key, key_kind):
                raise InvalidArgument(f"input '{name}' of type {type_name(expected)} cannot have the key {key!r}")
            if _is_nested(value):
                raise RuntimeError(f"input '{name}' needs one value for the key {key!r}, not a {type(value).__name__}")
    return Map(_from_list(keys, Type(expected.key), name), _from_list(values, tensor_within(expected), name))


def _are_all(items: Iterable[object], kind: type | UnionType) -> bool:
    """Tests each distinct type once, so that no Python code runs for each item."""
    return all(issubclass(found, kind) for found in set(map(type, items)))


def _from_array(array: Array, expected: Type, name: str, feed: object) -> Array:
    """Never changes a value: only byte order, alignment and the way that strings are held."""
    dtype = np.dtype(expected.dtype)
    if array.dtype.kind in "OSTU" and dtype.hasobject:
        return _strings(array)
    if array.dtype in (dtype, dtype.newbyteorder()):
        return np.require(array, dtype, "A")
    message = _dtype_mismatch(feed, array.dtype, expected, name)
    raise InvalidArgument(message) if array.dtype.kind in "biufOUS" else RuntimeError(message)


def _from_list(items: list[Any], expected: Type, name: str) -> Array:
    try:
        array = np.array(items, expected.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise RuntimeError(f"the list for input '{name}' is not a {type_name(expected)}: {error}") from None
    if not array.dtype.hasobject or _holds_only_str(array):
        return array
    if any(map(_is_nested, array.flat)):
        raise RuntimeError(f"the list for input '{name}' is not a {type_name(expected)}: its rows differ in length")
    return _strings(array)


def _is_nested(item: object) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0


def _holds_only_str(array: Array) -> bool:
    return countOf(map(type, array.flat), str) == array.size


def _strings(array: Array) -> Array:
    """An object array of str. Always a new array: if the feed came back as is, later feeds would skip the check."""
    objects = array.astype(object, order="C")
    if array.dtype.kind == "U" or _holds_only_str(objects):
        return objects
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in objects.flat]
    return np.array(texts, object).reshape(array.shape)


def _dtype_mismatch(feed: object, given: DType, expected: Type, name: str) -> str:
    dtype = np.dtype(expected.dtype)
    if type(feed).__module__.partition(".")[0] == "torch" and not dtype.hasobject:
        cast = f".to(torch.{dtype})"
    elif hasattr(feed, "astype"):
        cast = f".astype({_spelled(expected)})"
    else:
        cast = f"np.{'asarray' if hasattr(feed, '__array__') else 'from_dlpack'}(...).astype({_spelled(expected)})"
    return f"input '{name}' expects {type_name(expected)}, which is {dtype}, but got {given}. Cast it with {cast}"


def _spelled(expected: Type) -> str:
    """The expected dtype as a program would write it, such as `np.float32`."""
    dtype = np.dtype(expected.dtype)
    return "str" if dtype.hasobject else f"{'np' if dtype.type.__module__ == 'numpy' else 'ml_dtypes'}.{dtype}"


def _shape_mismatch(array: Array | Resident, expected: list[Dimension], name: str) -> str:
    problem = "Invalid rank" if len(array.shape) != len(expected) else "Got invalid dimensions"
    return f"{problem} for input: {name}. Expected shape {expected}, but got {list(array.shape)}"
