"""Tensors and attributes, from protobuf to arrays and plain values that share no memory with it."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, SparseTensorProto, TensorProto, numpy_helper

from arrayort import errors
from arrayort.array.dtypes import PACKED_BITS, from_onnx
from arrayort.array.protocol import Array, DType
from arrayort.graph.external import read_external
from arrayort.graph.types import read_type
from arrayort.limits import RANK, check_shape, check_size, check_weights
from arrayort.ops.checks.arguments import sizes

# Each attribute that can hold a Constant's value, and the dtype that it implies.
_CONSTANT_FORMS = {
    "value": None,
    "sparse_value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


def read_initializers(proto: GraphProto, model_path: Path | None) -> dict[str, Array]:
    weights = {}
    check_weights(_described_bytes(proto))
    for tensor in proto.initializer:
        with errors.blaming(f"initializer '{tensor.name}'"):
            weights[tensor.name] = read_tensor(tensor, model_path)
    for sparse in proto.sparse_initializer:
        with errors.blaming(f"initializer '{sparse.values.name}'"):
            weights[sparse.values.name] = read_sparse_tensor(sparse, model_path)
    return weights


def _described_bytes(proto: GraphProto) -> Iterator[int]:
    """The sizes of external and sparse initializers, which can make a small file into a very large model."""
    described = [(tensor, tensor) for tensor in proto.initializer if tensor.data_location == TensorProto.EXTERNAL]
    for shaped, typed in chain(described, ((sparse, sparse.values) for sparse in proto.sparse_initializer)):
        with suppress(errors.InvalidArgument):  # The error is raised later, with the tensor's name.
            yield prod(shaped.dims[:RANK]) * from_onnx(typed.data_type).itemsize


def constant_value(attributes: Mapping[str, AttributeProto], read: Callable[[AttributeProto], Any]) -> Array:
    """What a Constant node gives."""
    if len(attributes) != 1 or not attributes.keys() <= _CONSTANT_FORMS.keys():
        raise errors.Fail(f"it needs one of the attributes {list(_CONSTANT_FORMS)}, not {list(attributes)}")
    [(form, attribute)] = attributes.items()
    # A number may come in any form, as `value_float=1` is an easy slip in Python.
    is_text = attribute.type in (AttributeProto.STRING, AttributeProto.STRINGS)
    if attribute.type == AttributeProto.TYPE_PROTO or is_text != (_CONSTANT_FORMS[form] is object):
        raise _mistyped(attribute)
    return np.asarray(read(attribute), _CONSTANT_FORMS[form])


def read_tensor(tensor: TensorProto, model_path: Path | None) -> Array:
    if tensor.data_type == TensorProto.UNDEFINED:
        raise errors.Fail("it has no element type")
    dtype, shape = from_onnx(tensor.data_type), list(tensor.dims)
    if min(shape, default=0) < 0:
        raise errors.Fail(f"its shape {shape} has a negative size")
    check_shape(shape)
    if tensor.data_location != TensorProto.EXTERNAL:
        return _embedded(tensor, dtype, shape)
    if dtype.hasobject:
        raise errors.Fail("strings cannot be external data")
    if bits := PACKED_BITS.get(dtype):
        packed = read_external(tensor, (prod(shape) * bits + 7) // 8, model_path)
        return numpy_helper.to_array(TensorProto(data_type=tensor.data_type, dims=shape, raw_data=packed.tobytes()))
    return read_external(tensor, prod(shape) * dtype.itemsize, model_path).view(dtype).reshape(shape)


def _embedded(tensor: TensorProto, dtype: DType, shape: list[int]) -> Array:
    try:
        return numpy_helper.to_array(tensor)
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from None
    except ValueError as error:
        raise errors.Fail(f"its data does not match its shape {shape} and type {dtype}: {error}") from None


def read_sparse_tensor(tensor: SparseTensorProto, model_path: Path | None) -> Array:
    values, indices = read_tensor(tensor.values, model_path), read_tensor(tensor.indices, model_path)
    shape = sizes("its shape", list(tensor.dims))
    check_size(shape, values.dtype.itemsize)
    # One flat index for each value, or one row of coordinates.
    fits = values.ndim == 1 and indices.dtype.kind == "i" and indices.shape in (values.shape, (values.size, len(shape)))
    if not fits or ((indices < 0) | (indices >= (prod(shape) if indices.ndim == 1 else shape))).any():
        raise errors.InvalidGraph(f"its {values.size} sparse values need as many indices within shape {list(shape)}")
    dense = np.full(shape, "", object) if values.dtype.hasobject else np.zeros(shape, values.dtype)
    if indices.ndim == 1:
        dense.reshape(-1)[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense


def read_attribute(attribute: AttributeProto, model_path: Path | None) -> Any:
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.INTS:
            return tuple(attribute.ints)
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.FLOATS:
            return tuple(attribute.floats)
        case AttributeProto.STRING:
            return _text(attribute.s)
        case AttributeProto.STRINGS:
            return tuple(map(_text, attribute.strings))
        case AttributeProto.TENSOR:
            return read_only(read_tensor(attribute.t, model_path))
        case AttributeProto.SPARSE_TENSOR:
            return read_only(read_sparse_tensor(attribute.sparse_tensor, model_path))
        case AttributeProto.TYPE_PROTO:
            return read_type(attribute.tp)
    raise _mistyped(attribute)


def _mistyped(attribute: AttributeProto) -> Exception:
    kind = AttributeProto.AttributeType.Name(attribute.type)
    return errors.InvalidGraph(f"attribute {attribute.name!r} cannot be of type {kind}")


def _text(encoded: bytes) -> str:
    try:
        return encoded.decode()
    except UnicodeDecodeError as error:
        raise _not_utf8(error) from None


def _not_utf8(error: UnicodeDecodeError) -> Exception:
    return errors.Fail(f"it holds {reprlib.repr(error.object)}, which is not UTF-8")


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
