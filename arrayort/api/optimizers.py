"""Translates ONNX Runtime's optimiser names and config entries into arrayort's rewrites."""

import re
import sys
from collections.abc import Collection, Mapping

from arrayort.errors import InvalidArgument
from arrayort.optimize.extras import Extras

_DISABLED = "optimization.disable_specified_optimizers"
_LARGEST_FOLDED = "optimization.constant_folding_max_output_size_in_bytes"
_QDQ = "QDQSelectorActionTransformer"
_COUNTERPARTS = {
    "AttentionFusion": ("attention", "standard_attention"),
    "CastChainElimination": ("dropped_float_cast",),
    "CastElimination": ("cast_to_same_type",),
    "ConvAddFusion": ("affine_into_convolution",),
    "ConvBNFusion": ("affine_into_convolution",),
    "ConvMulFusion": ("affine_into_convolution",),
    "EliminateDropout": ("inference_dropout",),
    "EliminateIdentity": ("identity",),
    "EliminateSlice": ("whole_slice",),
    "FastGeluFusion": ("gelu_tanh",),
    "GeluApproximation": ("approximate_gelu",),
    "GeluFusion": ("gelu_erf",),
    "LayerNormFusion": ("layer_norm", "distributed_layer_norm"),
    "MatMul_BatchNormalization_Fusion": ("batch_norm_into_product",),
    "NoopElimination": ("neutral_operand",),
    "Pad_Fusion": ("pad_into_convolution",),
    "QDQFinalCleanupTransformer": ("dropped_round_trip",),
    _QDQ: ("integer_convolution", "integer_product"),
    "ReshapeFusion": ("reshape_by_own_sizes", "reshape_of_reshape"),
    "TransposeOptimizer": ("transpose_in_order", "transpose_of_transpose", "transpose_of_merged_batch"),
}
_ENABLING = {
    "optimization.enable_cast_chain_elimination": "dropped_float_cast",
    "optimization.enable_gelu_approximation": "approximate_gelu",
    "session.enable_quant_qdq_cleanup": "dropped_round_trip",
}


def disabled_rewrites(names: Collection[str], config: Mapping[str, str]) -> set[str]:
    """The rewrites to skip: `names`, the names in the config, and arrayort's counterparts of ONNX Runtime's names."""
    given = {*names, *re.findall(r"\w+", config.get(_DISABLED, ""))}
    if config.get("session.disable_quant_qdq") == "1":
        given.add(_QDQ)
    # ONNX Runtime has some of its optimisers once for each level, as in GeluFusionL1.
    return given.union(*(_COUNTERPARTS.get(re.sub(r"L[12]$", "", name), ()) for name in given))


def extras_in(config: Mapping[str, str]) -> Extras:
    if not (largest := config.get(_LARGEST_FOLDED, "0")).isdecimal():
        raise InvalidArgument(f"{_LARGEST_FOLDED} must be a whole number of bytes, not {largest!r}")
    return Extras(
        enabled=frozenset(rule for key, rule in _ENABLING.items() if config.get(key) == "1"),
        largest_folded=int(largest) or sys.maxsize,
        folds_dequantization=config.get("session.disable_qdq_constant_folding") != "1",
    )
