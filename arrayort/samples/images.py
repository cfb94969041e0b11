"""Pictures as a model's input. A model does not say how its pixels are scaled, so the user must."""

from math import isfinite
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arrayort.array.protocol import Array
from arrayort.graph.interface import Port
from arrayort.graph.types import content
from arrayort.ops.registry import Dimension, Type
from arrayort.samples import UsageError
from arrayort.samples.archives import reading

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
SCALINGS = "bytes (0 to 255), unit (0 to 1), signed (-1 to 1), imagenet, or MEAN/STD such as 0.5,0.5,0.5/0.2,0.2,0.2"
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
_MODES: dict[Dimension, str] = {1: "L", 3: "RGB", 4: "RGBA"}


class Scaling(NamedTuple):
    """Of pixels from 0 to 1, for all channels or for each."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @staticmethod
    def parsed(text: str) -> "Scaling":
        if text in _NAMED_SCALINGS:
            return _NAMED_SCALINGS[text]
        try:
            mean, deviation = (tuple(map(float, part.split(","))) for part in text.split("/"))
        except ValueError:
            raise UsageError(f"the scaling must be {SCALINGS}, not {text!r}") from None
        if not all(map(isfinite, mean + deviation)) or min(deviation) <= 0:
            raise UsageError(f"the scaling {text!r} needs finite means and deviations above 0")
        return Scaling(mean, deviation)


_NAMED_SCALINGS = {
    "bytes": Scaling((0,), (1 / 255,)),
    "unit": Scaling((0,), (1,)),
    "signed": Scaling((0.5,), (0.5,)),
    "imagenet": Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


class _Layout(NamedTuple):
    channels: int
    channels_first: bool
    height: Dimension
    width: Dimension
    is_batch: bool


def read_image(path: Path, port: Port, scaling: Scaling | None, size: tuple[int, int] | None) -> Array:
    """`size` is the height and width for a model that leaves them free."""
    layout, wanted = _layout(path, port), content(port.type)
    assert isinstance(wanted, Type)
    dtype = np.dtype(wanted.dtype)
    if "float" not in dtype.name and dtype != np.uint8:
        raise UsageError(f"{path} is an image, but input '{port.name}' is {dtype}, not a float or uint8")
    if dtype == np.uint8 and scaling not in (None, _NAMED_SCALINGS["bytes"]):
        raise UsageError(f"input '{port.name}' takes the bytes of {path} as they are, so leave --scaling out")
    if dtype != np.uint8 and scaling is None:
        raise UsageError(f"say with --scaling how the model wants the pixels of {path}: {SCALINGS}")
    if scaling and not {len(scaling.mean), len(scaling.deviation)} <= {1, layout.channels}:
        raise UsageError(f"the scaling does not have one figure for each of the {layout.channels} channel(s)")
    pixels = _pixels(path, layout, size)
    if scaling and dtype != np.uint8:
        pixels = (pixels / 255 - scaling.mean) / scaling.deviation
    pixels = np.ascontiguousarray(pixels.transpose(2, 0, 1) if layout.channels_first else pixels, dtype)
    return pixels[None] if layout.is_batch else pixels


def _layout(path: Path, port: Port) -> _Layout:
    shape = port.shape or ()
    if len(shape) in (3, 4):
        first, middle, last = shape[-3:]
        if first in (1, 3) or (first == 4 and last not in (1, 3)):
            return _Layout(int(first), True, middle, last, len(shape) == 4)
        if last in _MODES:
            return _Layout(int(last or 0), False, first, middle, len(shape) == 4)
        if len(shape) == 4 and not isinstance(first, int):  # As ONNX's own operators have it.
            return _Layout(3, True, middle, last, True)
    raise UsageError(f"{path} is an image, but input '{port.name}' of shape {list(shape)} has no 1, 3 or 4 channels")


def _pixels(path: Path, layout: _Layout, size: tuple[int, int] | None) -> Array:
    """Bytes as [height, width, channels], upright, and scaled and cropped about the centre to the model's size."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise UsageError(f"reading {path} needs Pillow: pip install 'arrayort[image]'") from None
    with (
        reading(path, "an image", SyntaxError, Image.DecompressionBombError),
        Image.open(path, formats=_FORMATS) as raw,
    ):
        image = ImageOps.exif_transpose(raw)
        if image.mode in ("I", "F"):
            raise ValueError("its 32-bit pixels have no known range; save them as an .npy file")
        if image.mode.startswith("I;16"):  # Pillow's conversion would clip them at 255.
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        image = image.convert(_MODES[layout.channels])
        height, width = (
            fixed if isinstance(fixed, int) else free
            for fixed, free in zip((layout.height, layout.width), size or (image.height, image.width), strict=True)
        )
        if size and size != (height, width):
            raise ValueError(f"the model takes {height}x{width} pixels, so --image-size cannot be {size[0]}x{size[1]}")
        fitted = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
        return np.asarray(fitted).reshape(height, width, layout.channels)
