"""The model that `arrayort run` shows when it is given none. scripts/train_demo.py made both files here."""

from collections.abc import Iterable
from pathlib import Path

from arrayort.array.protocol import Array
from arrayort.samples.archives import read_arrays

MODEL = Path(__file__).with_name("digits.onnx")
HELD_OUT = Path(__file__).with_name("held_out.npz")
TITLE = "built-in CNN for handwritten digits (data: E. Alpaydin and C. Kaynak, UCI)"
ORIGIN = "built-in images that the model was not trained on"

_SHADES = " .:-=+*#%@"
_PER_ROW = 4
_CARD_WIDTH = 20


def feeds() -> dict[str, Array]:
    return {"images": read_arrays(HELD_OUT)["images"]}


def drawing(probabilities: Array) -> str:
    """Each held-out image above what the model made of it."""
    held_out = read_arrays(HELD_OUT)
    cards = list(map(_card, held_out["images"], probabilities, held_out["labels"]))
    rows = [_side_by_side(cards[start : start + _PER_ROW]) for start in range(0, len(cards), _PER_ROW)]
    correct = (probabilities.argmax(1) == held_out["labels"]).sum()
    return "\n\n".join([*rows, f"{correct} of {len(cards)} correct"])


def _card(image: Array, probabilities: Array, label: int) -> list[str]:
    # Two characters to a pixel, since a character is about half as wide as it is tall.
    picture = ["".join(_SHADES[round(pixel * (len(_SHADES) - 1))] * 2 for pixel in row) for row in image[0].tolist()]
    return [*picture, f"predicted {probabilities.argmax()}, {probabilities.max():.1%}", f"true label {label}"]


def _side_by_side(cards: Iterable[list[str]]) -> str:
    return "\n".join("".join(line.ljust(_CARD_WIDTH) for line in lines).rstrip() for lines in zip(*cards, strict=True))
