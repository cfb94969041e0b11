"""English text and photographs that come with Python and with scikit-image and scikit-learn, as feeds."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pydoc_data.topics import topics

import numpy as np

from bench.models import Feeds, published

_PHOTOGRAPHS = {
    "skimage.data": (
        *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "grass.png"),
        *("hubble_deep_field.jpg", "motorcycle_left.png", "rocket.jpg"),
    ),
    "sklearn.datasets.images": ("china.jpg", "flower.jpg"),
}
_SIDE = 224


def _prose() -> str:
    """The paragraphs of Python's language reference, without its code and its tables."""
    paragraphs = dict.fromkeys(part for name in sorted(topics) for part in topics[name].split("\n\n"))
    return " ".join(" ".join(part.split()) for part in paragraphs if re.match(r"[A-Z][a-z]* .*\.$", part, re.DOTALL))


def passages(repository: str, length: int, count: int, *, segments: bool) -> Iterator[Feeds]:
    """Each starts with a sentence, and has `length` tokens."""
    from tokenizers import Tokenizer

    tokenizer, sentences = Tokenizer.from_file(str(published(repository, "tokenizer.json"))), _prose().split(". ")
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    stride = (len(sentences) - length) // count
    for start in np.random.default_rng(0).permutation(count) * stride:
        ids = np.array([tokenizer.encode(". ".join(sentences[start : start + length])).ids])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        yield feeds | {"token_type_ids": np.zeros_like(ids)} if segments else feeds


def photographs(count: int, mean: tuple[float, ...], deviation: tuple[float, ...]) -> Iterator[Feeds]:
    """Squares of random size and place, cut from twelve photographs."""
    from PIL import Image

    rng, paths = np.random.default_rng(0), [files(at) / name for at, names in _PHOTOGRAPHS.items() for name in names]
    for number in rng.permutation(count):
        with paths[number % len(paths)].open("rb") as file, Image.open(file) as image:
            side = int(min(image.size) * rng.uniform(0.5, 1))
            left, top = (int(rng.integers(size - side + 1)) for size in image.size)
            square = image.convert("RGB").resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
        pixels = (np.asarray(square) / 255 - mean) / deviation
        yield {"pixel_values": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}
