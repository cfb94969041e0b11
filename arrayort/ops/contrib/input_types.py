"""The element types that the inputs of ONNX Runtime's own operators may have. onnx has no schema that would say."""

from collections.abc import Collection, Sequence
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np

from arrayort.array import dtypes
from arrayort.array.protocol import DType
from arrayort.errors import Fail, InvalidGraph
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN


class _Kind(NamedTuple):
    description: str
    members: Collection[DType]


_BYTES = _Kind("int8 or uint8", {dtypes.INT8, dtypes.UINT8})
_HASHABLE = {dtypes.STRING, dtypes.INT32, dtypes.INT64, dtypes.UINT32, dtypes.UINT64, dtypes.FLOAT32, dtypes.FLOAT64}
_KINDS = {
    "a": _BYTES,
    "b": _BYTES,
    "c": _Kind("bool", {dtypes.BOOL}),
    "f": _Kind("floats", dtypes.FLOAT_TYPES),
    "h": _Kind("strings or numbers of 32 or 64 bits", _HASHABLE),
    "i": _Kind("int32 or int64", {dtypes.INT32, dtypes.INT64}),
    "n": _Kind("numbers", dtypes.FLOAT_TYPES | dtypes.INTEGER_TYPES),
    "q": _Kind("quantised numbers", {*dtypes.INTEGER_TYPES, *dtypes.FLOAT8_TYPES, *dtypes.PACKED_BITS}),
    "s": _Kind("strings", {dtypes.STRING}),
    "t": _Kind("numbers or bool", {*dtypes.FLOAT_TYPES, *dtypes.INTEGER_TYPES, dtypes.BOOL}),
    "u": _Kind("uint8", {dtypes.UINT8}),
    "v": _Kind("uint8 or float8_e4m3fn", {dtypes.UINT8, np.dtype("float8_e4m3fn")}),
    "w": _Kind("int16 or uint16", {np.dtype(np.int16), np.dtype(np.uint16)}),
    "z": _Kind("uint8 or floats", {dtypes.UINT8, *dtypes.FLOAT_TYPES}),
}

# A letter for each input, or a dot for any type. Inputs with the same capital also have the same type. What follows a
# space is repeated.
_SIGNATURES = {
    ("", "Affine"): "f",
    ("", "DynamicSlice"): ".III",
    ("", "ImageScaler"): "f",
    ("", "LayerNormalization"): "fFF",
    ("", "MeanVarianceNormalization"): "f",
    ("", "ParametricSoftplus"): "f",
    ("", "Scale"): "f",
    ("", "ScaledTanh"): "f",
    ("", "SimplifiedLayerNormalization"): "ff",
} | {
    (CONTRIB_DOMAIN, op_type): letters
    for letters, op_types in {
        " F": "BiasGelu FastGelu FusedConv FusedMatMul Gelu QuickGelu",
        "FFFFF": "SkipLayerNormalization SkipSimplifiedLayerNormalization",
        "FFFiFFi": "Attention",
        "FFFFiFFFii": "MultiHeadAttention",
        "FFF..iiFFiFFffFFi": "GroupQueryAttention",
        "FFFiFFFiiiF": "DecoderMaskedMultiHeadAttention",
        "niiiiffiiiiiiif": "BeamSearch WhisperBeamSearch",
        "iiifiiiii": "GreedySearch Sampling",
        "IIII": "BifurcationDetector",
        "if": "NGramRepeatBlock",
        "FFFFFiiiiFF": "SparseAttention",
        "FFFFFFFF": "CausalConvWithState EngramGate GatedAdd GatedRMSNorm MoE",
        "FFiFFiFF": "VarlenCausalConvWithState",
        "FFFfFF": "LinearAttention",
        "FffF": "LinearAttentionGate",
        "FFFifffffii": "GatedDeltaNet",
        "FfF": "MoEGroupRouter",
        "FFv.Fv.Fv.FvvvFff": "QMoE",
        "FuF": "MatMulBnb4",
        "FFFFFFi": "LongformerAttention",
        "iiFFFFFii": "EmbedLayerNormalization",
        "FiFF": "MRotaryEmbedding RotaryEmbedding",
        "NNN": "FusedGemm",
        "nf": "GridSample",
        "s": "Tokenizer",
        "h": "MurmurHash3",
        "f": "DynamicTimeWarping Inverse",
        "FF": "BiasSplitGelu CDist TransposeMatMul",
        "FFF": "BiasAdd NhwcConv",
        "FffFF": "GroupNorm SkipGroupNorm",
        "FFii": "CropAndResize",
        "FFiF": "ConvTransposeWithDynamicPads",
        ".i": "ExpandDims GatherND",
        "ti": "Trilu",
        "NiN": "Pad",
        " N": "Range",
        "ww": "MatMulInteger16",
        "a": "NhwcMaxPool",
        "ff": "BranchwiseRMSNorm HyperConnectionPreMix ScaledSiLU",
        "FFff": "HyperConnectionPostMix",
        "IIIIIIi": "NGramHashMapping",
        "ui": "GatherPacked",
        "AFABFBFai": "QLinearConv",
        "iiAAAAAiFFFFFAAAAA": "QEmbedLayerNormalization",
        "FFq": "QuantizeLinear",
        "QfQ": "DequantizeLinear",
        "QifQ": "GatherBlockQuantized",
        "FuFziF": "MatMulNBits",
        "FaaFiFFFFaFa": "DynamicQuantizeLSTM",
        "FAFAF": "DynamicQuantizeMatMul",
        "ABFFABF": "MatMulIntegerToFloat",
        "ABFFFiABF": "QAttention",
        "AFABFBiFa": "QGemm",
        "AFAAFAFA": "QLinearAdd QLinearMul",
        "AFAFA": "QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearSigmoid QLinearSoftmax",
        "FA AFA": "QLinearConcat",
        "cAFAAFAFA": "QLinearWhere",
    }.items()
    for op_type in op_types.split()
}


def check_input_types(domain: str, op_type: str, inputs: Sequence[DType | None]) -> None:
    """None stands for an input that is omitted, or whose type is unknown. The errors' classes are ONNX Runtime's."""
    fixed, _, repeated = _SIGNATURES.get((domain, op_type), "").partition(" ")
    firsts: dict[str, int] = {}
    for position, (dtype, letter) in enumerate(zip(inputs, chain(fixed, cycle(repeated)), strict=False)):
        if dtype is None or letter == ".":
            continue
        if dtype not in (kind := _KINDS[letter.lower()]).members:
            raise InvalidGraph(f"input {position} takes {kind.description}, not {dtype}")
        if letter.isupper() and inputs[first := firsts.setdefault(letter, position)] != dtype:
            raise Fail(f"inputs {first} and {position} must have one type, but are {inputs[first]} and {dtype}")
