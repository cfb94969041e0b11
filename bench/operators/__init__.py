"""Single operators beside ONNX Runtime. The cases need only NumPy and onnx."""

from bench.operators.case import Case
from bench.operators.cases import (
    classical,
    elementwise,
    flow,
    generation,
    images,
    indexing,
    language,
    movement,
    normalization,
    products,
    quantized,
    reductions,
    signals,
    text,
    windows,
)

GROUPS: dict[str, list[Case]] = {
    "elementwise": elementwise.CASES,
    "reductions": reductions.CASES,
    "normalisation": normalization.CASES,
    "movement": movement.CASES,
    "indexing": indexing.CASES,
    "products and attention": products.CASES,
    "language models": language.CASES,
    "convolutions and pools": windows.CASES,
    "resampling and detection": images.CASES,
    "recurrent layers and spectra": signals.CASES,
    "quantised": quantized.CASES,
    "control flow and sequences": flow.CASES,
    "generation": generation.CASES,
    "text": text.CASES,
    "classical": classical.CASES,
}
CASES: list[Case] = [case for cases in GROUPS.values() for case in cases]
