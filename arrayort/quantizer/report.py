"""What quantising did and cost, as text, HTML, JSON and a table."""

import json
from collections import Counter
from dataclasses import dataclass, fields
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from arrayort.quantizer.methods import Method
from arrayort.reports import html
from arrayort.reports.frames import dataframe
from arrayort.reports.text import Bar, Cell, Figure, byte_size, counted, duration, printable, table

_SHOWN_LAYERS = 10
_LAYER_HEADERS = ("layer", "operator", "weights", "method", "harm alone")


class LayerReport(NamedTuple):
    name: str
    op_type: str
    weights: int
    method: str
    harm: float | None  # The error with only this layer in `harm_method`. None if no method was tried.
    harm_method: str | None  # The layer's own method or, for a layer that was kept in float, the one that it gave up.
    excluded: bool


@dataclass(frozen=True, repr=False)
class QuantizationReport:
    """What `quantize` returns. The times are those of one held-out feed on this machine's CPU."""

    path: Path
    error: float
    uncertainty: float  # The standard error of `error` over the held-out feeds.
    max_error: float
    metric: str | None  # The name of the user's function.
    calibration_feeds: int
    held_out_feeds: int
    bytes_before: int
    bytes_after: int
    seconds_before: float
    seconds_after: float
    layers: tuple[LayerReport, ...]

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it: an infinite harm is a string."""
        layers = [
            layer._asdict() | ({} if layer.harm is None or isfinite(layer.harm) else {"harm": str(layer.harm)})
            for layer in self.layers
        ]
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"version": 1, **own, "path": str(self.path), "layers": layers}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each layer."""
        return dataframe((layer._asdict() for layer in self.layers), LayerReport._fields)

    def __str__(self) -> str:
        """With every layer."""
        return self._text(table(_LAYER_HEADERS, self._layer_rows(), fitted=True))

    def __repr__(self) -> str:
        rows = self._layer_rows()
        rest = f"\nThe first {_SHOWN_LAYERS} of {len(rows)} layers. print() shows all." * (len(rows) > _SHOWN_LAYERS)
        return self._text(table(_LAYER_HEADERS, rows[:_SHOWN_LAYERS], fitted=True) + rest)

    def _repr_html_(self) -> str:
        rows = self._layer_rows()
        first, rest = rows[:_SHOWN_LAYERS], rows[_SHOWN_LAYERS:]
        others = [html.folded(counted(len(rest), "more layer"), html.table(_LAYER_HEADERS, rest))] if rest else []
        parts = html.note(self._basis()), html.table(*self._totals()), html.table(*self._methods())
        layers = html.heading("Layers, the most harmful first"), html.table(_LAYER_HEADERS, first), *others
        return html.report(self._title(), *parts, *layers)

    def _text(self, layers: str) -> str:
        head = f"{printable(self._title())}\n{printable(self._basis())}"
        return "\n\n".join([head, table(*self._totals()), table(*self._methods()), layers])

    def _title(self) -> str:
        return (
            f"Wrote {self.path}: an error of {self._amount(self.error)} in a budget of {self._amount(self.max_error)}"
        )

    def _basis(self) -> str:
        error = "the outputs' relative root mean square" if self.metric is None else f"the mean of {self.metric}"
        held_out, calibrating = counted(self.held_out_feeds, "feed"), counted(self.calibration_feeds, "feed")
        scatter = f", give or take {self._amount(self.uncertainty)}" * (self.held_out_feeds > 1)
        return f"The error is {error} on {held_out} held out{scatter}. Calibration had {calibrating}."

    def _amount(self, error: float) -> Figure:
        return Figure(f"{error:.3g}" if self.metric else f"{100 * error:.3g}%")

    def _totals(self) -> tuple[tuple[str, ...], list[list[Cell]]]:
        sizes, times = (self.bytes_before, self.bytes_after), (self.seconds_before, self.seconds_after)
        return ("", "before", "after", "gain"), [
            ["size", *map(byte_size, sizes), Figure(f"{sizes[0] / sizes[1]:.2f}x")],
            ["time of a run", *map(duration, times), Figure(f"{times[0] / times[1]:.2f}x")],
            ["error", self._amount(0), self._amount(self.error), ""],
        ]

    def _methods(self) -> tuple[tuple[str, ...], list[list[Cell]]]:
        counts, weights = Counter(layer.method for layer in self.layers), Counter[str]()
        for layer in self.layers:
            weights[layer.method] += layer.weights
        shares = {method.value: weights[method] / weights.total() for method in Method if method in counts}
        rows: list[list[Cell]] = [[name, counts[name], Bar(share, f"{share:.0%}")] for name, share in shares.items()]
        return ("method", "layers", "share of the weights"), rows

    def _layer_rows(self) -> list[list[Cell]]:
        most = max((layer.harm for layer in self.layers if layer.harm and isfinite(layer.harm)), default=1)

        def harm_of(layer: LayerReport) -> Cell:
            if layer.harm is None:
                return "excluded" if layer.excluded else "not tried"
            given_up = f" as {layer.harm_method}" * (layer.harm_method != layer.method)
            return Bar(layer.harm / most, self._amount(layer.harm) + given_up)

        ranked = sorted(self.layers, key=lambda layer: (layer.harm is None, -(layer.harm or 0)))
        return [[layer.name, layer.op_type, layer.weights, layer.method, harm_of(layer)] for layer in ranked]
