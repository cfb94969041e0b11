"""The ways to store and run a layer, and which of them are worth trying for each."""

from collections.abc import Iterable
from enum import StrEnum

import numpy as np

from arrayort.array.dtypes import FLOAT16, limits
from arrayort.quantizer.calibration import Calibration
from arrayort.quantizer.layers import Layer, Work


class Method(StrEnum):
    INT4_WEIGHTS = "int4-weights"
    INT8 = "int8"
    INT8_STATIC = "int8-static"
    INT8_WEIGHTS = "int8-weights"
    FLOAT16 = "float16"
    FLOAT32 = "float32"


# What each name that a user may fix means for each kind of work.
FIXED = {
    "int8": {Work.PRODUCT: Method.INT8, Work.CONVOLUTION: Method.INT8_STATIC, Work.LOOKUP: Method.INT8_WEIGHTS},
    "int8-weights": {Work.PRODUCT: Method.INT8_WEIGHTS, Work.LOOKUP: Method.INT8_WEIGHTS},
    "int4-weights": {Work.PRODUCT: Method.INT4_WEIGHTS, Work.LOOKUP: Method.INT8_WEIGHTS},
    "float16": dict.fromkeys(Work, Method.FLOAT16),
}
# For each weight: the time of a multiply-add, the bytes that a run reads, and the bytes in the file.
_COSTS = {
    Method.INT4_WEIGHTS: (1.3, 0.75, 0.64),
    Method.INT8: (0.3, 1, 1),
    Method.INT8_STATIC: (0.3, 1, 1),
    Method.INT8_WEIGHTS: (1.3, 1.03, 1.03),
    Method.FLOAT16: (1, 4, 2),  # It is widened as the model loads.
    Method.FLOAT32: (1, 4, 4),
}
_BYTE_READ, _BYTE_STORED = 8, 0.5  # What each is worth, in float32 multiply-adds.
_VALUE_QUANTIZED, _SUM_SCALED = 16, 4  # Likewise.
_SMALL_TABLE = 0.01  # Of all weights. Rounding such a table would spend the budget and gain next to nothing.
_FEW_ROWS = 4  # Up to here, a product waits for its weights.
_CACHED_WEIGHTS = 1 << 18  # So few stay in a core's cache from one run to the next.


def cost(layer: Layer, method: Method, calibration: Calibration) -> float:
    """In float32 multiply-adds. It is estimated and not timed, so that equal inputs give equal files."""
    arithmetic, read, stored = _COSTS[method]
    if layer.work is Work.LOOKUP:
        return layer.size * stored * _BYTE_STORED
    per_row = layer.size * arithmetic
    if method in (Method.INT8, Method.INT8_STATIC):
        channels, columns = layer.weights.shape if layer.work is Work.PRODUCT else layer.weights.shape[1::-1]
        per_row += channels * _VALUE_QUANTIZED + columns * _SUM_SCALED
    return calibration.rows_per_run(layer) * per_row + layer.size * (read * _BYTE_READ + stored * _BYTE_STORED)


def ladders(layers: Iterable[Layer], calibration: Calibration, fixed: str | None) -> dict[Layer, list[Method]]:
    """Each layer's methods, from the cheapest to float32. The harm of a layer that never ran is unknown."""
    layers = list(filter(calibration.has_run, layers))
    waiting, all_weights = _waiting_for_weights(layers, calibration), sum(layer.size for layer in layers)
    found = {}
    for layer in layers:
        if fixed is not None:
            methods = [FIXED[fixed].get(layer.work)]
        elif layer in waiting:
            methods = [Method.INT4_WEIGHTS, Method.INT8_WEIGHTS, Method.FLOAT16]
        elif layer.work is Work.LOOKUP and layer.size < _SMALL_TABLE * all_weights:
            methods = [Method.FLOAT16]
        else:
            method = FIXED["int8"].get(layer.work)
            pays = method is not None and cost(layer, method, calibration) < cost(layer, Method.FLOAT16, calibration)
            methods = [method if pays else None, Method.FLOAT16]
        if possible := [method for method in methods if method and _is_possible(layer, method, calibration)]:
            found[layer] = [*possible, Method.FLOAT32]
    return found


def _waiting_for_weights(layers: list[Layer], calibration: Calibration) -> set[Layer]:
    """The products of few rows, if they take most of a run, as in a decoder."""
    costs = {layer: cost(layer, Method.FLOAT32, calibration) for layer in layers if layer.work is not Work.LOOKUP}
    thin = {layer for layer in costs if layer.work is Work.PRODUCT and calibration.rows_per_run(layer) <= _FEW_ROWS}
    take_most = 2 * sum(costs[layer] for layer in thin) > sum(costs.values())
    return thin if take_most and sum(layer.size for layer in thin) > _CACHED_WEIGHTS else set()


def _is_possible(layer: Layer, method: Method, calibration: Calibration) -> bool:
    if method is Method.FLOAT16:
        return all(np.abs(array).max() <= limits(FLOAT16)[1] for _, array in layer.constants.values())
    return layer.work is Work.LOOKUP or calibration.statistics[layer].are_finite


def least_opset(layer: Layer, method: Method) -> int:
    if layer.work is Work.PRODUCT and method in (Method.INT4_WEIGHTS, Method.INT8_WEIGHTS):
        return 21
    return {Method.INT8_STATIC: 13, Method.INT8: 11}.get(method, 9)  # The trials switch forms with Where.
