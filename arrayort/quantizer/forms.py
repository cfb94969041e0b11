"""Each method as standard ONNX nodes. `optimize/integers` knows these forms, and takes them to the integer kernels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from arrayort.array.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, UINT8
from arrayort.array.protocol import Array
from arrayort.ops.quantized_rows import LEAST_STEP, STEP_OF_RANGE
from arrayort.quantizer import balancing, rounding
from arrayort.quantizer.calibration import Calibration, Statistics
from arrayort.quantizer.layers import Layer, Work
from arrayort.quantizer.methods import Method

_AXES_AS_INPUT_SINCE = 18
_BLOCK_SIZES = {4: 32, 8: 128}


@dataclass(frozen=True, eq=False)
class Formed:
    """A new node, which stands for its output. Layers that read the same object share the node."""

    label: str  # Tells the node from the layer's others. The node that has the model's own name has none.
    op_type: str
    inputs: "tuple[Formed | Array | str, ...]"  # A string names a value of the model.
    attributes: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Rewired:
    """The layer's own node with some inputs replaced, by position."""

    inputs: "dict[int, Formed | Array]"


Form = Formed | Rewired


def _node(label: str, op_type: str, *inputs: "Formed | Array | str", **attributes: Any) -> Formed:
    return Formed(label, op_type, inputs, attributes)


def _number(value: float) -> Array:
    return np.array(value, FLOAT32)


def _as_floats(label: str, x: Formed | Array) -> Formed:
    return _node(label, "Cast", x, to=TensorProto.FLOAT)


def _biased(y: Formed, layer: Layer, correction: Array) -> Formed:
    bias = correction if layer.bias is None else layer.bias + correction
    return _node("biased", "Add", y, bias.astype(FLOAT32))


class Forms:
    """Makes each form once, however many trials it is in."""

    def __init__(self, calibration: Calibration, opset: int) -> None:
        self._statistics, self._opset = calibration.statistics, opset
        self._made: dict[Hashable, Any] = {}

    def of(self, layer: Layer, method: Method) -> Form:
        return self._once(self._form, layer, method)

    def _once(self, make: Callable[..., Any], *arguments: Hashable) -> Any:
        if (key := (make.__name__, *arguments)) not in self._made:
            self._made[key] = make(*arguments)
        return self._made[key]

    def _form(self, layer: Layer, method: Method) -> Form:
        if layer.work is Work.LOOKUP:
            return _lookup(layer, method)
        if method is Method.FLOAT16:
            halves = {at: array.astype(FLOAT16) for at, (_, array) in layer.constants.items()}
            return Rewired({at: _as_floats(f"weights_{at}", array) for at, array in halves.items()})
        if method is Method.INT8_STATIC:
            return self._static_convolution(layer)
        if method is Method.INT8:
            return self._product_by_row(layer)
        return self._product_of_blocks(layer, 4 if method is Method.INT4_WEIGHTS else 8)

    def _quantized_rows(self, statistics: Statistics, source: str) -> tuple[Formed, Formed, Formed]:
        """The bytes, and each row's step and lowest value."""
        centred = _node("centred", "Sub", source, statistics.means)
        x = _node("balanced", "Mul", centred, self._once(balancing.factors_for_rows, statistics))
        if self._opset < _AXES_AS_INPUT_SINCE:
            lowest, highest = _node("lowest", "ReduceMin", x, axes=[-1]), _node("highest", "ReduceMax", x, axes=[-1])
        else:
            last = np.array([-1], INT64)
            lowest, highest = _node("lowest", "ReduceMin", x, last), _node("highest", "ReduceMax", x, last)
        share = _node("share", "Mul", _node("range", "Sub", highest, lowest), _number(STEP_OF_RANGE))
        step = _node("step", "Max", share, _number(LEAST_STEP))
        counted = _node("counted", "Mul", _node("raised", "Sub", x, lowest), _node("per_step", "Reciprocal", step))
        return _node("bytes", "QuantizeLinear", counted, _number(1), np.array(0, UINT8)), step, lowest

    def _product_by_row(self, layer: Layer) -> Formed:
        """ONNX Runtime takes no zero point for each row, so a row's lowest value meets the columns' sums afterwards."""
        statistics = self._statistics[layer]
        rows, step, lowest = self._once(self._quantized_rows, statistics, layer.source)
        factors = self._once(balancing.factors_for_rows, statistics)
        codes, scales = rounding.by_channel(layer.weights / factors[:, None], 1)
        sums = _node("", "MatMulInteger", rows, rounding.unsigned(codes), np.array(0, UINT8), rounding.MIDDLE)
        offsets = _node("offsets", "Mul", lowest, codes.sum(0, INT64).astype(FLOAT32))
        y = _node("shifted", "Add", _node("stepped", "Mul", _as_floats("sums", sums), step), offsets)
        return _biased(_node("scaled", "Mul", y, scales[0]), layer, statistics.means @ layer.weights)

    def _quantized_image(self, statistics: Statistics, source: str) -> tuple[Formed, Array, Array]:
        """The bytes, their scale and their zero point."""
        factors = self._once(balancing.factors_for_static, statistics)
        lowest, highest = balancing.static_range(statistics, factors)
        scale = _number((highest - lowest) / 255 or 1)
        zero_point = np.array(np.rint(-lowest / scale), UINT8)
        spatial_rank = statistics.layers[0].weights.ndim - 2
        x = _node("balanced", "Mul", source, factors.reshape(-1, *[1] * spatial_rank))
        return _node("bytes", "QuantizeLinear", x, scale, zero_point), scale, zero_point

    def _static_convolution(self, layer: Layer) -> Rewired:
        statistics, w = self._statistics[layer], layer.weights
        image = _node("image", "DequantizeLinear", *self._once(self._quantized_image, statistics, layer.source))
        factors = self._once(balancing.factors_for_static, statistics).reshape(-1, *[1] * (w.ndim - 2))
        codes, scales = rounding.by_channel(w / factors, 0)
        middles = np.full(len(w), rounding.MIDDLE)
        filters = _node("filters", "DequantizeLinear", rounding.unsigned(codes), scales.ravel(), middles, axis=0)
        # What the rounding of the filters takes from a mean pixel goes into the bias.
        lost = (w - codes * scales * factors).reshape(*w.shape[:2], -1).sum(2, FLOAT64) @ statistics.means
        return Rewired({0: image, 1: filters, 2: (lost if layer.bias is None else lost + layer.bias).astype(FLOAT32)})

    def _balanced_for_blocks(self, statistics: Statistics, source: str) -> Formed:
        return _node("balanced", "Mul", source, self._once(balancing.factors_for_blocks, statistics, _BLOCK_SIZES[4]))

    def _product_of_blocks(self, layer: Layer, bits: int) -> Formed:
        """With 8 bits, balancing would gain too little to pay for its node."""
        statistics, size = self._statistics[layer], _BLOCK_SIZES[bits]
        x, factors = layer.source, np.ones(len(layer.weights), FLOAT32)
        if bits == 4:
            x = self._once(self._balanced_for_blocks, statistics, layer.source)
            factors = self._once(balancing.factors_for_blocks, statistics, size)
        *stored, widened = rounding.by_block(layer.weights / factors[:, None], bits, size)
        present = [array for array in stored if array is not None]
        weights = _node("weights", "DequantizeLinear", *present, axis=0, block_size=size)
        lost = statistics.means @ layer.weights - (statistics.means * factors) @ widened
        return _biased(_node("", "MatMul", x, weights), layer, lost)


def _lookup(layer: Layer, method: Method) -> Formed:
    """Only the rows that are looked up are widened."""
    if method is Method.FLOAT16:
        return _as_floats("rows", _node("", "Gather", layer.weights.astype(FLOAT16), layer.source))
    codes, scales = rounding.by_channel(layer.weights, 0)
    rows = _as_floats("rows", _node("", "Gather", codes, layer.source))
    return _node("scaled", "Mul", rows, _node("scales", "Gather", scales, layer.source))
