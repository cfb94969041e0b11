"""The benchmark's models: where each file comes from, and seeded inputs for it."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

Feeds = dict[str, np.ndarray]
CACHE = Path(os.environ.get("ARRAYORT_BENCH_MODELS", Path.home() / ".cache" / "arrayort-bench"))
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYRAMID = (32, 16, 8, 4)  # The sides of the feature maps that deformable attention reads.


def published(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def cached(name: str, write: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # Renamed when whole, so that an interrupted export is never taken for a model.
            draft = Path(scratch) / name
            draft.mkdir()
            write(draft / "model.onnx")
            if not folder.exists():  # Another process may have been quicker.
                draft.rename(folder)
    return folder / "model.onnx"


def exported(name: str) -> Path:
    """By the function of that name in `bench.export`, which takes seconds to import."""
    return cached(name, lambda path: import_module("bench.export").export(name, path))


def tokens(batch: int = 1, length: int = 128, *, padded: bool = False, segments: bool = True) -> Feeds:
    rng = np.random.default_rng(length)
    ids = rng.integers(1000, 20000, (batch, length))
    kept = rng.integers(1, length, (batch, 1)) if padded else np.full((batch, 1), length)
    feeds = {"input_ids": ids, "attention_mask": (np.arange(length) < kept).astype(np.int64)}
    return feeds | {"token_type_ids": np.zeros_like(ids)} if segments else feeds


def phonemes(batch: int = 1, length: int = 64) -> Feeds:
    return {
        "input": np.random.default_rng(length).integers(1, 130, (batch, length)),
        "input_lengths": length - 3 * np.arange(batch),
        "scales": np.array([0, 1, 0], np.float32),  # No noise, so that two runtimes can agree.
    }


def pixels(batch: int = 1, height: int = 224, width: int = 224) -> Feeds:
    return {"pixel_values": np.random.default_rng(0).standard_normal((batch, 3, height, width), np.float32)}


def spectrogram(batch: int = 1, frames: int = 3000) -> Feeds:
    return {"input_features": np.random.default_rng(0).standard_normal((batch, 80, frames), np.float32) / 2}


def waveform(batch: int = 1, samples: int = 32000) -> Feeds:
    return {"input_values": np.random.default_rng(0).standard_normal((batch, samples), np.float32)}


def words(batch: int = 1, length: int = 128) -> Feeds:
    return {"input_ids": tokens(batch, length)["input_ids"]}


def queries(batch: int = 8, length: int = 32) -> Feeds:
    return tokens(batch, length, padded=batch > 1, segments=False)


def citations(nodes: int = 5000, links: int = 22_500) -> Feeds:
    """A random graph, by default a quarter of PubMed's size. Each node also has an edge to itself."""
    rng = np.random.default_rng(0)
    edges = np.hstack([rng.integers(0, nodes, (2, links)), np.tile(np.arange(nodes), (2, 1))])
    return {"features": rng.standard_normal((nodes, 500), np.float32), "edges": edges}


def cloud(batch: int = 1, points: int = 1024) -> Feeds:
    return {"points": np.random.default_rng(0).standard_normal((batch, 3, points), np.float32)}


def pyramid(batch: int = 1) -> Feeds:
    shape = batch, sum(side * side for side in PYRAMID), 256
    return {"features": np.random.default_rng(0).standard_normal(shape, np.float32)}


def clip(batch: int = 1, frames: int = 16, side: int = 112) -> Feeds:
    return {"frames": np.random.default_rng(0).standard_normal((batch, 3, frames, side, side), np.float32)}


def empty_cache(batch: int = 1) -> Feeds:
    """SmolLM2's."""
    nothing = np.zeros((batch, 3, 0, 64), np.float32)
    return {f"past.{layer}.{part}": nothing for layer in range(30) for part in ("key", "value")}


def prompt(batch: int = 1, length: int = 64, *, padded: bool = False) -> Feeds:
    positions = {"position_ids": np.tile(np.arange(length), (batch, 1))}
    return tokens(batch, length, padded=padded, segments=False) | positions | empty_cache(batch)


def continuation(ids: list[int], length: int) -> Feeds:
    """The exported decoder's inputs but for its cache, for the tokens that bring a text to `length`."""
    mask, positions = np.ones((1, length), np.int64), np.arange(length - len(ids), length)[None]
    return {"input_ids": np.array([ids]), "attention_mask": mask, "position_ids": positions}


@dataclass(frozen=True)
class Model:
    fetch: Callable[[], Path]
    feeds: Callable[[], Feeds]
    gflop: float  # In the products and convolutions of one run, with a multiply-add as two.
    other_feeds: tuple[Callable[[], Feeds], ...]  # Other sizes and padding: compared, not timed.
    unquantized: Callable[[], Path] | None = None  # The float model that a quantised one was made from.


MINILM = partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
OTHER_TOKENS = (partial(tokens, 1, 1), partial(tokens, 3, 37, padded=True), partial(tokens, 2, 301, padded=True))
OTHER_PIXELS = (partial(pixels, 3), partial(pixels, 2, 97, 131))
gpt_tokens = partial(tokens, segments=False)

CORE_MODELS = {
    "minilm": Model(MINILM, tokens, 2.9, OTHER_TOKENS),
    "minilm-short": Model(MINILM, partial(tokens, 1, 16), 0.34, (partial(tokens, 5, 16, padded=True),)),
    "minilm-int8": Model(
        partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        tokens,
        2.9,
        OTHER_TOKENS,
        unquantized=MINILM,
    ),
    "piper": Model(
        partial(published, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        phonemes,
        7.6,
        (partial(phonemes, 1, 3), partial(phonemes, 2, 23)),
    ),
    "resnet50": Model(partial(exported, "resnet50"), pixels, 8.2, OTHER_PIXELS),
    "mobilenet-v2": Model(partial(exported, "mobilenet_v2"), pixels, 0.6, OTHER_PIXELS),
    "vit": Model(partial(exported, "vit"), pixels, 35, (partial(pixels, 3),)),
    "distilgpt2": Model(
        partial(exported, "distilgpt2"),
        partial(gpt_tokens, 1, 64),
        10,
        (partial(gpt_tokens, 1, 1), partial(gpt_tokens, 3, 37, padded=True)),
    ),
    "whisper-encoder": Model(partial(exported, "whisper_encoder"), spectrogram, 37, (partial(spectrogram, 2),)),
}
FURTHER_MODELS = {
    "convnext": Model(partial(exported, "convnext"), pixels, 8.9, (partial(pixels, 2, 97, 131),)),
    "wav2vec2": Model(partial(exported, "wav2vec2"), waveform, 28, (partial(waveform, 2, 7001),)),
    "smollm2": Model(partial(exported, "smollm2"), prompt, 17.5, (partial(prompt, 2, 11, padded=True),)),
    "detector": Model(partial(exported, "detector"), partial(pixels, 1, 640, 640), 7.2, (partial(pixels, 2, 96, 160),)),
    "tagger": Model(partial(exported, "tagger"), words, 0.68, (partial(words, 1, 1), partial(words, 7, 37))),
}
FAMILY_MODELS = {
    "retriever": Model(
        partial(exported, "retriever"), queries, 1.75, (partial(queries, 1, 5), partial(queries, 3, 37))
    ),
    "gat": Model(partial(exported, "gat"), citations, 0.34, (partial(citations, 301, 1000),)),
    "dgcnn": Model(partial(exported, "dgcnn"), cloud, 5.3, (partial(cloud, 2, 301),)),
    "deformable-detr": Model(partial(exported, "deformable_detr"), pyramid, 4.1, (partial(pyramid, 2),)),
    "deberta": Model(partial(exported, "deberta"), partial(queries, 1, 128), 5.3, (partial(queries, 3, 37),)),
    "style-transfer": Model(partial(exported, "style_transfer"), pixels, 15.4, (partial(pixels, 2, 97, 131),)),
    "resnet3d": Model(partial(exported, "resnet3d"), clip, 3.9, (partial(clip, 2, 5, 67),)),
    "segformer": Model(
        partial(exported, "segformer"), partial(pixels, 1, 320, 320), 5.6, (partial(pixels, 2, 96, 160),)
    ),
    "detector-nms": Model(
        partial(exported, "detector_nms"), partial(pixels, 1, 416, 416), 3.1, (partial(pixels, 2, 416, 416),)
    ),
    "deep-speech-int8": Model(
        partial(exported, "deep_speech_int8"),
        partial(spectrogram, 1, 400),
        2.5,
        (partial(spectrogram, 3, 37),),
        unquantized=partial(exported, "deep_speech"),
    ),
}
MODELS = CORE_MODELS | FURTHER_MODELS | FAMILY_MODELS
