"""Arithmetic, logic, activations, casts and random numbers."""

import numpy as np
from onnx import TensorProto

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import between, fed, flags, floats, indices, numbers, octets, weights
from bench.operators.sizes import CLASS_MAP, EARLY_MAP, IMAGE, LOGITS, SCORES, TOKENS, WIDENED

_ON_ANY_FLOAT = (
    "Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid IsInf IsNaN LeakyRelu Neg Relu Round Selu "
    "Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tanh ThresholdedRelu"
)
_ON_FRACTIONS = "Acos Asin Atanh Log Reciprocal Sqrt Tan"
_ON_TWO_FLOATS = "Add Sub Mul Div Max Min Greater GreaterOrEqual Less LessOrEqual"
_CASTS = (
    (np.float32, TensorProto.FLOAT16),
    (np.float16, TensorProto.FLOAT),
    (np.float32, TensorProto.DOUBLE),
    (np.float64, TensorProto.FLOAT),
    (np.float32, TensorProto.INT64),
    (np.int64, TensorProto.FLOAT),
    (np.int32, TensorProto.FLOAT),
    (np.uint8, TensorProto.FLOAT),
    (np.int64, TensorProto.INT32),
    (np.bool_, TensorProto.FLOAT),
)
_X, _INTEGERS, _BYTES = floats(*TOKENS), numbers(np.int64, *TOKENS), octets(*IMAGE)

CASES = [
    *(case(name, _X) for name in _ON_ANY_FLOAT.split()),
    *(case(name, between(0.01, 0.99, *TOKENS)) for name in _ON_FRACTIONS.split()),
    case("Acosh", between(1, 10, *TOKENS)),
    case("Gelu", floats(*WIDENED), approximate="tanh"),
    *(case(name, floats(*TOKENS, dtype=dtype)) for name in ("Sigmoid", "Tanh") for dtype in (np.float16, np.float64)),
    case("Abs", numbers(np.int32, *TOKENS)),
    case("Clip", floats(*EARLY_MAP), 0.0, 6.0),
    case("Clip", _INTEGERS, 0, 63),
    case("PRelu", floats(*EARLY_MAP), weights(64, 1, 1)),
    *(case(name, floats(*WIDENED), domain=MICROSOFT) for name in ("Gelu", "QuickGelu")),
    *(case(name, floats(*WIDENED), weights(3072), domain=MICROSOFT) for name in ("BiasGelu", "FastGelu")),
    *(case(name, _X, _X) for name in _ON_TWO_FLOATS.split()),
    *(case(name, _X, _X, _X) for name in ("Sum", "Mean")),
    *(case("Add", *[numbers(dtype, *TOKENS)] * 2) for dtype in (np.float16, np.float64, np.int32, np.int64)),
    case("Add", _X, weights(768)),
    case("Add", floats(*SCORES), floats(8, 1, 1, 128)),
    case("Mul", floats(*EARLY_MAP), floats(1, 64, 1, 1)),
    case("Mul", _INTEGERS, 3),
    case("Sub", floats(512, 1, 3), floats(1, 1024, 3)),
    case("Sub", floats(1, 640, 640, 3), weights(3)),
    case("Div", _X, between(1, 2, 8, 128, 1)),
    *(case(name, indices(100_000, *TOKENS), 80) for name in ("Div", "Mod")),
    case("Mod", _X, 0.75, fmod=1),
    case("Pow", _X, 2.0),
    case("Pow", between(0.01, 1, *IMAGE), 2.2),
    case("Equal", _INTEGERS, 0),
    case("Less", indices(1024, 1024, 1), indices(1024, 1, 1024)),
    case("Not", flags(*SCORES)),
    *(case(name, flags(*SCORES), flags(*SCORES)) for name in ("And", "Or", "Xor")),
    case("Where", flags(8, 1, 128, 128), floats(*SCORES), -10000.0),
    case("Where", flags(*TOKENS), _INTEGERS, _INTEGERS),
    case("BitwiseNot", _BYTES),
    *(case(name, *[numbers(np.int32, *TOKENS)] * 2) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    case("BitShift", _BYTES, np.uint8(4), direction="RIGHT"),
    case("BitCast", _X, opset=26, to=TensorProto.INT32),
    *(
        case("Cast", x, label=f"{x.label} to {TensorProto.DataType.Name(target).lower()}", to=target)
        for source, target in _CASTS
        for x in [numbers(source, *TOKENS)]
    ),
    case("Dropout", _X),
    case("Dropout", _X, 0.1, True, is_random=True),
    *(case(name, shape=TOKENS, is_random=True) for name in ("RandomNormal", "RandomUniform")),
    *(case(name, floats(*CLASS_MAP), is_random=True) for name in ("RandomNormalLike", "RandomUniformLike")),
    case("Multinomial", floats(*LOGITS), is_random=True),
    case("Range", 0, fed(500_000), 1),
    case("ConstantOfShape", fed(TOKENS)),
    case("EyeLike", floats(1024, 1024)),
    case("OneHot", indices(80, 8400), 80, [0.0, 1.0]),
    case("OneHot", indices(21, 1, 256, 256), 21, [0.0, 1.0], axis=1),
    *(
        case(name, floats(*TOKENS), opset=9, alpha=1.5, beta=0.5)
        for name in ("Affine", "ParametricSoftplus", "ScaledTanh")
    ),
    case("Scale", floats(*TOKENS), opset=9, scale=1.5),
    case("ImageScaler", floats(*IMAGE), opset=9, scale=0.5, bias=[-1.0, 0.5, 2.0]),
]
