"""Fused, quantised and generative models with trained weights, against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from scipy.signal import stft

from bench.agreement import difference
from bench.decoder import Decoder, token_feeds
from bench.models import MINILM, SMOLLM, empty_cache, published, tokens
from tests.support import floats, onnxruntime, peer, session

QUANTIZED_MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_FILE = KOKORO, "onnx/model.onnx"
FEEDS = [tokens(1, 7), tokens(3, 19, padded=True)]


def saved_by_onnxruntime(path, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "saved.onnx")
    onnxruntime.InferenceSession(path, options)
    return onnx.load(options.optimized_model_filepath)


def fused_as_bert():
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    return optimize_by_fusion(onnx.load(MINILM()), "bert", num_heads=12, hidden_size=384).model


def contrib_operators(model):
    return {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}


def left_to_numpy(ours):
    return {origin.op_type for a in ours._assignments if a.kernel == "numpy" for origin in a.origins}


def check_encoder(model, fused, tolerance):
    """The definitions agree with ONNX Runtime, and so do the native kernels, which take every layer."""
    assert contrib_operators(model) >= fused
    theirs, plain, native = peer(model), session(model, native=False, optimize=False), session(model)
    assert left_to_numpy(native) & contrib_operators(model) <= {"EmbedLayerNormalization"}
    for feeds in FEEDS:
        expected = theirs.run(None, feeds)[0]
        for ours in (plain, native):
            assert difference(ours.run(None, feeds)[0], expected) <= tolerance(feeds, expected)


def test_minilm_fused_as_bert():
    fused = {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"}
    check_encoder(fused_as_bert(), fused, lambda feeds, expected: 1e-5)


def test_minilm_saved_after_optimisation(tmp_path):
    check_encoder(saved_by_onnxruntime(MINILM(), tmp_path), {"BiasGelu", "FusedMatMul"}, lambda feeds, expected: 1e-5)


def test_quantized_minilm_saved_after_optimisation(tmp_path):
    unquantized = onnxruntime.InferenceSession(MINILM())

    def quantization_noise(feeds, expected):
        return difference(expected, unquantized.run(None, feeds)[0])

    model = saved_by_onnxruntime(published(*QUANTIZED_MINILM), tmp_path)
    check_encoder(model, {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}, quantization_noise)


def generate(decoder, prompt, count):
    """Greedily. Gives the new tokens, the logits that chose each, and the last cache."""
    vocabulary = json.loads(published(SMOLLM, "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
    spelling = {number: token for token, number in vocabulary.items()}
    ids, cache, words, logits = [vocabulary[token] for token in prompt], empty_cache(), [], []
    for length in range(len(prompt), len(prompt) + count):
        scores, *presents = decoder.run(None, token_feeds(ids, length) | cache)
        ids, cache = [int(scores[0, -1].argmax())], dict(zip(cache, presents, strict=True))
        words.append(spelling[ids[0]])
        logits.append(scores[0, -1])
    return words, np.stack(logits), np.stack(presents)


def test_decoder_generates_with_its_cache():
    model, prompt = Decoder(SMOLLM, four_bits=True).model, ["Monday", ",", "ĠTuesday", ",", "ĠWednesday", ","]
    expected, ours = generate(peer(model), prompt, 6), session(model)
    words, logits, cache = generate(ours, prompt, 6)
    assert words == expected[0]
    assert words[:3] == ["ĠThursday", ",", "ĠFriday"]
    assert difference(logits, expected[1]) < 1e-4
    assert difference(cache, expected[2]) < 1e-4
    assert "MatMulNBits" not in left_to_numpy(ours)


def kokoro_with_source_spectrum():
    """Kokoro, giving also the STFT of its harmonic source, and that node."""
    model = onnx.load(published(*KOKORO_FILE))
    (transform,) = (node for node in model.graph.node if node.op_type == "STFT")
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(transform.output[0]))
    return model, transform


@pytest.fixture(scope="module")
def speech():
    """Feeds, and ONNX Runtime's waveform and source spectrum for them."""
    phonemes = json.loads(published(KOKORO, "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
    ids = [0, *(phonemes[sound] for sound in "həlˈO"), 0]  # noqa: RUF001
    # Most random styles drive the vocoder far beyond full scale. This one does not.
    feeds = {"input_ids": np.int64([ids]), "style": floats(1, 256, seed=5) / 5, "speed": np.float32([1])}
    waveform, spectrum = onnxruntime.InferenceSession(kokoro_with_source_spectrum()[0].SerializeToString()).run(
        None, feeds
    )
    assert 0.1 < np.abs(waveform).max() < 1
    return feeds, waveform, spectrum


def band_levels(waveform):
    """Decibels in 32 bands of 375 Hz, for each 85 ms."""
    power = np.abs(stft(waveform[0], nperseg=1024)[2]) ** 2
    spans = power.shape[1] // 4
    return 10 * np.log10(power[:512, : 4 * spans].reshape(32, 16, spans, 4).mean((1, 3)))


def test_kokoro_gives_the_length_and_the_spectrum(speech):
    """The vocoder reads the phases of bins that hold only rounding noise, so no two runtimes give the same samples.

    ONNX Runtime's own levels move by 0.6 dB on average when the style changes by 1e-6, and by 10 dB when it shrinks by
    a tenth. 3 dB, a factor of two in power, lies between them.
    """
    feeds, expected, _ = speech
    (waveform,) = session(published(*KOKORO_FILE)).run(None, feeds)
    assert waveform.shape == expected.shape
    assert np.abs(band_levels(waveform) - band_levels(expected)).mean() < 3


def test_kokoro_gives_the_samples_from_the_same_phases(speech):
    """Cut at that spectrum, both the half before and the half after it agree closely."""
    feeds, expected, expected_spectrum = speech
    model, transform = kokoro_with_source_spectrum()
    model.graph.initializer.append(onnx.numpy_helper.from_array(expected_spectrum, transform.output[0]))
    transform.output[0] = model.graph.output[1].name = "computed spectrum"
    waveform, spectrum = session(model).run(None, feeds)
    assert difference(waveform, expected) < 1e-3
    assert difference(spectrum, expected_spectrum) < 1e-2  # Of sines whose float32 angles reach thousands of radians.
