"""Fits the polynomials of the CPU kernels' functions with mpmath, and writes them to `staging/coefficients.py`."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

OUTPUT = Path(__file__).parent.parent / "arrayort/eps/cpu/staging/coefficients.py"
HEADER = '''"""Minimax fits by LLVM element type, highest power first. Written by scripts/fit_coefficients.py."""\n'''
POINTS, ROUNDS = 160, 25
mp.mp.dps = 90


class Fit(NamedTuple):
    """In `meaning`, P is the polynomial, or the ratio of two, that approximates `target` from `low` to `high`."""

    meaning: str
    target: Callable[[Any], Any]
    weight: Callable[[Any], Any]  # Turns an error of P into the relative error of the whole function.
    low: float
    high: float
    terms: dict[str, tuple[int, int]]  # The numerator's, and the denominator's beside its constant 1.


def odd(name: str, high: float, terms: dict[str, tuple[int, int]]) -> Fit:
    function = getattr(mp, name)
    return Fit(
        f"{name}(x) = x + x^3 P(x^2) for |x| <= {high:.3}",
        lambda z: (function(z**0.5) - z**0.5) / z**1.5,
        lambda z: z**1.5 / function(z**0.5),
        0,
        high**2,
        terms,
    )


FITS = {
    "EXP": Fit(
        "exp(x) = 1 + x + x^2 P(x) for |x| <= ln(2) / 2",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.exp(x),
        -0.3467,
        0.3467,
        {"float": (5, 0), "double": (10, 0)},
    ),
    "LOG": Fit(
        "log(1 + x) = x + x^2 P(x) for sqrt(1/2) <= 1 + x <= sqrt(2)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        -0.293,
        0.4143,
        {"float": (8, 0)},
    ),
    "ATANH": odd("atanh", 0.1716, {"double": (7, 0)}),
    "ATANH_TAIL": Fit(
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.172",
        lambda z: (mp.atanh(z**0.5) - z**0.5 - z**1.5 / 3) / z**2.5,
        lambda z: z**2,
        0,
        0.1716**2,
        {"double": (7, 0)},
    ),
    "SIN": odd("sin", 1.6, {"float": (4, 0), "double": (8, 0)}),
    "TAN": Fit(
        "tan(x) = x P(x^2) for |x| <= 0.81",
        lambda z: mp.tan(z**0.5) / z**0.5,
        lambda z: z**0.5 / mp.tan(z**0.5),
        0,
        0.81**2,
        {"float": (3, 2), "double": (4, 4)},
    ),
    "ASIN": odd("asin", 0.5, {"float": (5, 0), "double": (12, 0)}),
    "ATAN": odd("atan", 1.0, {"float": (8, 0), "double": (20, 0)}),
    "LOG_ERFC": Fit(
        "-log(erfc(x)) = 2 x / sqrt(pi) + x^2 P(x) for 0 <= x <= 6",
        lambda x: (-mp.log(mp.erfc(x)) - 2 * x / mp.sqrt(mp.pi)) / x**2,
        lambda x: x**2 * mp.erfc(x) / mp.erf(x),
        0,
        6,
        {"double": (8, 7)},
    ),
}


def minimax(xs: Any, targets: Any, weights: Any, above: range, below: range) -> tuple[Any, Any]:
    """Lawson's method: least squares, with ever more emphasis on the points of the largest error."""
    upper, lower = (np.array([[x**power for power in powers] for x in xs], object) for powers in (above, below))
    emphasis = denominator = np.full(len(xs), mp.mpf(1))
    for turn in range(ROUNDS):
        rows = np.hstack([upper, -lower * targets[:, None]])
        weighted = rows.T * (emphasis * (weights / denominator) ** 2)
        solution = np.array(list(mp.lu_solve((weighted @ rows).tolist(), list(weighted @ targets))))
        denominator = 1 + lower @ solution[len(above) :]
        errors = abs((upper @ solution[: len(above)] / denominator - targets) * weights)
        if turn > 3:  # A ratio's denominator settles first.
            emphasis = emphasis * errors / max(errors)
    return solution, max(errors)


def coefficients(fit: Fit, element: str) -> tuple[Any, ...]:
    def rounded(value: Any) -> float:
        return float(np.float32(float(value))) if element == "float" else float(value)

    def shortest(values: list[float]) -> tuple[float, ...]:
        return tuple(float(str(np.float32(value))) if element == "float" else value for value in reversed(values))

    angles = (mp.pi * (point + 0.5) / POINTS for point in range(POINTS))
    xs = np.array([fit.low + (fit.high - fit.low) * (1 + mp.cos(angle)) / 2 for angle in angles])
    targets, weights = (np.array([function(x) for x in xs]) for function in (fit.target, fit.weight))
    above, below = fit.terms[element]
    fixed: list[float] = []
    while True:
        solution, error = minimax(xs, targets, weights, range(len(fixed), above), range(1, below + 1))
        if below or len(fixed) == 2:
            break
        # The lowest powers are rounded one by one, so that the others make up for it.
        targets = targets - xs ** len(fixed) * rounded(solution[0])
        fixed.append(rounded(solution[0]))
    print(f"{fit.meaning}, {element}: relative error {float(error):.1e}")
    values = fixed + [rounded(value) for value in solution]
    return (shortest(values[:above]), shortest([1.0, *values[above:]])) if below else shortest(values)


def main() -> None:
    tables = (
        f"# {fit.meaning}.\n{name} = { {element: coefficients(fit, element) for element in fit.terms} }\n"
        for name, fit in FITS.items()
    )
    OUTPUT.write_text("\n".join([HEADER, *tables]))
    subprocess.run([sys.executable, "-m", "ruff", "format", OUTPUT], check=True)


if __name__ == "__main__":
    main()
