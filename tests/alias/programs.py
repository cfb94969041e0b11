"""What users do with packages built on onnxruntime. `python programs.py RUNTIME NAME FILE` pickles a result."""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

SENTENCES = ["A cat sits on the mat.", "Interest rates rose again this quarter, by a quarter of a point.", "Kitten"]
LINES = ["Invoice 20419", "Total due: 87.50 EUR"]


class Offline:
    """Refuses every connection but those of `download`, and remembers them, as a package may swallow the error."""

    def __init__(self):
        self.refused, self._is_downloading = [], False

    def audit(self, event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto") and not self._is_downloading:
            self.refused.append((event, arguments))
            raise ConnectionRefusedError(f"{event} {arguments}")

    def download(self, repository, file):
        self._is_downloading = True
        try:
            return hf_hub_download(repository, file)
        finally:
            self._is_downloading = False


offline = Offline()


def embeddings():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        folder = Path(offline.download(name, file)).parent
    offline.download(name, "onnx/model.onnx")
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    return np.array(list(TextEmbedding(name, specific_model_path=str(folder)).embed(SENTENCES, batch_size=2)))


def ocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (384, 128), "white")
    ImageDraw.Draw(page).multiline_text((12, 16), "\n".join(LINES), "black", ImageFont.load_default(30), spacing=24)
    found = RapidOCR(params={"Det.limit_side_len": 128})(np.asarray(page))
    return list(found.txts), np.array(found.scores), found.boxes


def speech():
    from piper import PiperVoice, SynthesisConfig

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (offline.download("rhasspy/piper-voices", name) for name in (file, f"{file}.json"))
    chunks = PiperVoice.load(model, config).synthesize("Hello there.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def file_types(session=None):
    from magika import Magika

    page = b"<!doctype html><html><head><title>Shop</title></head><body>" + b"<p><a href='/'>Home</a></p>\n" * 9
    magika = Magika()
    magika._onnx_session = session or magika._onnx_session
    found = [magika.identify_bytes(content) for content in (Path(pickle.__file__).read_bytes(), page)]
    return [str(result.output.label) for result in found], np.array([result.score for result in found])


def classic():
    from skl2onnx import to_onnx
    from sklearn.datasets import load_wine
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    import onnxruntime  # isort: skip

    x, y = load_wine(return_X_y=True)
    x = x.astype(np.float32)
    model = to_onnx(make_pipeline(StandardScaler(), RandomForestClassifier(8, random_state=0)).fit(x, y), x[:1])
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    labels, chances = session.run(None, {"X": x})
    return labels, np.array([[row[label] for label in range(3)] for row in chances])


def calibration():
    """ONNX Runtime's own quantiser, which saves an optimised model and runs it to find each value's range."""
    import onnx
    from onnxruntime import quantization

    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 17]> net (float[n, 8] x) => (float[n, 8] y) {
            a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, w)
        }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal((8, 8), np.float32), "w"))

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": x} for x in rng.standard_normal((3, 4, 8), np.float32)])

        def get_next(self):
            return next(self.batches, None)

    with tempfile.TemporaryDirectory() as folder:
        optimized, quantized = Path(folder, "optimized.onnx"), Path(folder, "quantized.onnx")
        quantization.quant_pre_process(model, optimized, skip_symbolic_shape=True)
        quantization.quantize_static(optimized, quantized, Reader())
        weights = onnx.load(quantized).graph.initializer
    return {w.name: float(onnx.numpy_helper.to_array(w)) for w in weights if w.name.endswith("scale")}


if __name__ == "__main__":
    runtime, name, file = sys.argv[1:]
    sys.addaudithook(offline.audit)
    if runtime == "arrayort":
        import arrayort

        arrayort.install_as_onnxruntime()
    result = globals()[name]()
    assert sys.modules["onnxruntime"].InferenceSession.__module__.startswith(runtime)
    assert offline.refused == []
    Path(file).write_bytes(pickle.dumps(result))
