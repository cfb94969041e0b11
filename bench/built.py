"""Models that are built or trained on the spot, and then cached like the exported ones."""

import os
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.decoder import Decoder
from bench.mixture import mixture_decoder
from bench.models import MODELS, SMOLLM, Feeds, cached

_FEATURES = 30


def fused_decoder(*, four_bits: bool) -> Path:
    name = "smollm2_4_bits" if four_bits else "smollm2_fused"
    return cached(name, lambda path: onnx.save(Decoder(SMOLLM, four_bits=four_bits).model, path))


def mixture() -> Path:
    return cached("mixture", lambda path: onnx.save(mixture_decoder(), path))


def two_nodes() -> Path:
    """Relu(x @ w) for rows of 16."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["product"]), helper.make_node("Relu", ["product"], ["y"])]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", 16]) for name in "xy")
    graph = helper.make_graph(nodes, "two nodes", [x], [y], [numpy_helper.from_array(rows(16, 16)["x"], "w")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    return cached("two_nodes", lambda path: onnx.save(model, path))


def four_bit_minilm() -> Path:
    """By ONNX Runtime's quantiser of weights, in blocks of 32."""

    def write(path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        (quantizer := MatMulNBitsQuantizer(onnx.load(MODELS["minilm"].fetch()), block_size=32)).process()
        onnx.save(quantizer.model.model, path)

    return cached("minilm_4_bit", write)


def quantized(name: str, form: str) -> Path:
    """By ONNX Runtime's static quantiser, as "QDQ" or "QOperator", with the unsigned activations that suit it best."""

    def write(path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from onnxruntime import quantization

        batches = iter([MODELS[name].feeds()])
        quantization.quant_pre_process(MODELS[name].fetch(), path, skip_symbolic_shape=True)
        quantization.quantize_static(
            path,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return cached(f"{name}_{form}", write)


def rows(count: int, features: int = _FEATURES) -> Feeds:
    return {"x": np.random.default_rng(count).standard_normal((count, features), np.float32)}


def _samples(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Classes that depend on products of features, so that trees grow deep."""
    x = rows(5000)["x"]
    return x, (x[:, :classes] * x[:, classes : 2 * classes] + x[:, -classes:]).argmax(1)


def _write_forest(path: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(100, random_state=0).fit(*_samples(3))
    types = [("x", _row_type("skl2onnx"))]
    onnx.save(to_onnx(model, initial_types=types, options={"zipmap": False}, target_opset=15), path)


def _write_boosted(path: Path) -> None:
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm

    model = LGBMClassifier(n_estimators=300, random_state=0, verbose=-1, n_jobs=1).fit(*_samples(2))
    onnx.save(convert_lightgbm(model, initial_types=[("x", _row_type("onnxmltools.convert"))], zipmap=False), path)


def _row_type(package: str) -> object:
    return import_module(f"{package}.common.data_types").FloatTensorType([None, _FEATURES])


def forest() -> Path:
    """scikit-learn's, of 100 trees of full depth, for three classes."""
    return cached("forest", _write_forest)


def boosted() -> Path:
    """LightGBM's, of 300 trees of 31 leaves, for two classes."""
    return cached("boosted", _write_boosted)
