"""ImageDecoder, through Pillow."""

from io import BytesIO

import numpy as np

from arrayort import errors
from arrayort.array.dtypes import UINT8
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.registry import op

# Those that the specification lists. Pillow knows more, and starts other programs for some of them.
_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


@op("ImageDecoder", since=20, host_only=True)
def decode_image(xp: ArrayModule, stream: Array, *, pixel_format: str = "RGB") -> Array:
    """[height, width, channels], with no pixels for a stream that cannot be decoded."""
    check_choice("pixel_format", pixel_format, ("RGB", "BGR", "Grayscale"))
    try:
        from PIL import Image
    except ImportError:
        raise errors.NotImplemented("decoding images needs Pillow: pip install 'arrayort[image]'") from None
    mode, channels = ("L", 1) if pixel_format == "Grayscale" else ("RGB", 3)
    try:
        with Image.open(BytesIO(stream.tobytes()), formats=_FORMATS) as image:
            pixels = np.array(image.convert(mode)).reshape(image.height, image.width, channels)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return np.empty((0, 0, channels), UINT8)
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels
