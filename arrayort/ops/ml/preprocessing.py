"""Selecting, joining, filling in and rescaling features, which lie along the last axis."""

from collections.abc import Mapping, Sequence
from math import isnan, prod
from typing import Any, cast

from arrayort.array.dtypes import FLOAT32, FLOAT64, is_integer
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.errors import InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.checks.arguments import check_choice, sizes
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.features import check_features, check_length, check_per_feature, common_length
from arrayort.ops.ml.rows import ml_op, row_count
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait


def _real(x: Array) -> Array:
    return x if x.dtype == FLOAT64 else x.astype(FLOAT32, copy=False)


def _float_of_same_shape(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(FLOAT32, inputs[0].shape)]


@ml_op("Binarizer", traits=Trait.JUMPS)
def binarizer(xp: ArrayModule, x: Array, *, threshold: float = 0.0) -> Array:
    return (x > threshold).astype(x.dtype)


@ml_op("Imputer", infer=lambda inputs, attributes: inputs, traits=Trait.JUMPS)
def imputer(
    xp: ArrayModule,
    x: Array,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    if is_integer(x.dtype):
        check_per_feature("imputed_value_int64s", len(imputed_value_int64s), x.shape)
        return xp.where(x == replaced_value_int64, xp.asarray(imputed_value_int64s, x.dtype), x)
    check_per_feature("imputed_value_floats", len(imputed_value_floats), x.shape)
    missing = xp.isnan(x) if isnan(replaced_value_float) else x == replaced_value_float
    return xp.where(missing, xp.asarray(imputed_value_floats, x.dtype), x)


@ml_op("Scaler", infer=_float_of_same_shape)
def scaler(xp: ArrayModule, x: Array, *, offset: Sequence[float] = (), scale: Sequence[float] = ()) -> Array:
    check_per_feature("scale", common_length(offset=offset, scale=scale), x.shape)
    return ((_real(x) - xp.asarray(offset, FLOAT32)) * xp.asarray(scale, FLOAT32)).astype(FLOAT32, copy=False)


@ml_op("Normalizer", infer=_float_of_same_shape)
def normalizer(xp: ArrayModule, x: Array, *, norm: str = "MAX") -> Array:
    check_choice("norm", norm, ("MAX", "L1", "L2"))
    x, axis = _real(x), checked_axis(-1, x.ndim)
    if x.size == 0:
        return x.astype(FLOAT32)
    if norm == "MAX":
        norms = x.max(axis, keepdims=True)
    elif norm == "L1":
        norms = summed(xp.abs(x), axis, keepdims=True)
    else:
        norms = xp.sqrt(summed(x * x, axis, keepdims=True))
    return (x / xp.where(norms == 0, 1, norms)).astype(FLOAT32, copy=False)


def _extracted_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    x, indices = inputs
    known = indices.shape is not None and all(isinstance(size, int) for size in indices.shape)
    count = prod(cast(Sequence[int], indices.shape)) if known else None
    return [Type(x.dtype, (*(x.shape[:-1] or (1,)), count) if x.shape else None)]


@ml_op("ArrayFeatureExtractor", reads=("indices",), varies=True, infer=_extracted_type)
def array_feature_extractor(xp: ArrayModule, x: Array, indices: Array) -> Array:
    """The indices are one list, whatever their shape, and a vector gives a matrix of one row."""
    axis = checked_axis(-1, x.ndim)
    if indices.size:
        check_features(int(indices.min()), int(indices.max()), x.shape)
    check_size(shape := (*(x.shape[:-1] or (1,)), indices.size), x.dtype.itemsize)
    return x.take(indices.ravel(), axis).reshape(shape)


def _joined_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(FLOAT32, (row_count(inputs[0]), sum(attributes.get("inputdimensions", ()))))]


@ml_op("FeatureVectorizer", infer=_joined_type)
def feature_vectorizer(xp: ArrayModule, *inputs: Array, inputdimensions: Sequence[int] = ()) -> Array:
    """Each input is cut, or filled up with zeros, to the width that `inputdimensions` gives it."""
    check_length("inputdimensions", sizes("inputdimensions", inputdimensions), len(inputs))
    parts = [x.reshape(1, x.size) if x.ndim < 2 else x.reshape(len(x), prod(x.shape[1:])) for x in inputs]
    if len({len(part) for part in parts}) > 1:
        raise InvalidArgument(f"the inputs differ in their numbers of rows: {[list(x.shape) for x in inputs]}")
    joined, start = xp.zeros((len(parts[0]), sum(inputdimensions)), FLOAT32), 0
    for part, width in zip(parts, inputdimensions, strict=True):
        joined[:, start : start + min(width, part.shape[1])] = part[:, :width]
        start += width
    return joined
