"""GridSample, which ONNX Runtime had before opset 16 did."""

from arrayort.ops.contrib.domain import Attributes, Types, contrib
from arrayort.ops.registry import Type
from arrayort.ops.sampling import grid_sample
from arrayort.ops.traits import Trait


def _grid_sample_type(inputs: Types, attributes: Attributes) -> list[Type]:
    x, grid = inputs
    return [Type(x.dtype, (*x.shape[:2], *grid.shape[1:-1]) if x.shape and grid.shape else None)]


contrib("GridSample", infer=_grid_sample_type, traits=Trait.LAYOUT_SENSITIVE)(grid_sample)
