"""The comparison of two models as text, HTML, JSON and JUnit."""

import json
from dataclasses import asdict, dataclass, fields
from itertools import accumulate
from math import inf
from typing import Any

from arrayort.comparison.drift import Drift
from arrayort.comparison.junit import Case, junit
from arrayort.comparison.report import json_fields
from arrayort.reports import html, text
from arrayort.reports.frames import dataframe
from arrayort.reports.text import Bar, Cell, Figure, counted, printable

_FORMAT_VERSION = 1
_SHOWN_OUTPUTS, _SHOWN_LAYERS, _FOLDED_LAYERS = 40, 16, 1000
_Table = tuple[list[str], list[list[Cell]]]


@dataclass(frozen=True, repr=False)
class ModelComparison:
    """True if every output is within `max_error`."""

    reference: str
    other: str
    inputs: str  # Where they came from.
    feeds: int
    max_error: float
    outputs: list[Drift]
    layers: list[Drift]  # In running order.
    notes: list[str]

    @property
    def passed(self) -> bool:
        return all(output.agrees for output in self.outputs)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def verdict(self) -> str:
        limit = _percent(self.max_error)
        if self.passed:
            return f"Passed: every output is within {limit} of the reference's"
        worst = max(self.outputs, key=lambda output: output.error)
        failing = sum(not output.agrees for output in self.outputs)
        problem = (
            f": {worst.detail}" if worst.detail else f" is off by {_percent(worst.error)}, and the limit is {limit}"
        )
        return f"Failed: output '{worst.name}'{problem}" + f" ({failing:,} outputs fail)" * (failing > 1)

    def to_dict(self) -> dict[str, Any]:
        return {"version": _FORMAT_VERSION, "passed": self.passed} | asdict(self, dict_factory=json_fields)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_junit(self) -> str:
        """A test case for each output."""
        cases = [
            Case(output.name, "" if output.agrees else "failure", output.detail or f"off by {_percent(output.error)}")
            for output in self.outputs
        ]
        return junit(self.other, cases, str(self))

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each output and then each layer, which the column `kind` tells apart."""
        kinds = {"output": self.outputs, "layer": self.layers}
        rows = [{"kind": kind} | asdict(drift) for kind, drifts in kinds.items() for drift in drifts]
        return dataframe(rows, ["kind", *(field.name for field in fields(Drift))])

    def __repr__(self) -> str:
        parts = [printable(self._subject()), text.table(*self._outputs())]
        if chosen := self._chosen_layers():
            parts.append(f"{self._layers_title()}\n{text.table(*self._layers(chosen), fitted=True)}")
        return "\n\n".join([*parts, "\n".join(map(printable, [*self._remarks(), self.verdict]))])

    def _repr_html_(self) -> str:
        parts = [html.note(self._subject()), *map(html.remark, self._remarks())]
        parts.append(html.first_rows(*self._outputs(), _SHOWN_OUTPUTS))
        if chosen := self._chosen_layers():
            parts += [html.heading(self._layers_title()), html.table(*self._layers(chosen))]
        if len(chosen) < len(self.layers):
            every = html.first_rows(*self._layers(list(range(len(self.layers)))), _FOLDED_LAYERS, "to_dataframe()")
            parts.append(html.folded(f"All {len(self.layers):,} layers", every))
        return html.report(self.verdict, *parts, passed=self.passed)

    def _subject(self) -> str:
        return f"{self.other} against {self.reference}, on {counted(self.feeds, 'feed')} {self.inputs}"

    def _remarks(self) -> list[str]:
        first = next((layer for layer in self.layers if not layer.agrees), None)
        if self.passed or first is None:
            return self.notes
        return [f"The error first passes the limit at {first.op_type} node '{first.node}'.", *self.notes]

    def _outputs(self) -> _Table:
        rows: list[list[Cell]] = [
            [
                output.name,
                Bar(
                    output.error / self.max_error if self.max_error else output.error * inf,
                    _percent(output.error),
                    not output.agrees,
                ),
                _cosine(output),
                Figure("" if output.top1 is None else f"{output.top1:.2%}"),
                output.detail or f"{_percent(output.worst_error)} in feed {output.worst_feed}" * bool(output.error),
            ]
            for output in sorted(self.outputs, key=lambda output: output.agrees)
        ]
        return ["output", "error", "cosine", "top-1", "worst"], rows

    def _chosen_layers(self) -> list[int]:
        """Where the error climbs furthest above all that came before, and evenly spaced layers to the last."""
        count = len(self.layers)
        if count <= _SHOWN_LAYERS:
            return list(range(count))
        peaks = [0.0, *accumulate((min(layer.error, 1e30) for layer in self.layers), max)]
        rises = sorted(
            (at for at in range(count) if peaks[at + 1] > peaks[at]), key=lambda at: peaks[at] - peaks[at + 1]
        )
        half = _SHOWN_LAYERS // 2
        return sorted({*rises[:half], *((count - 1) * part // (half - 1) for part in range(half))})

    def _layers_title(self) -> str:
        some = ": the steepest rises, and evenly spaced others" * (len(self.layers) > _SHOWN_LAYERS)
        return f"Along {counted(len(self.layers), 'shared layer')}{some}"

    def _layers(self, positions: list[int]) -> _Table:
        longest = max((layer.error for layer in self.layers if layer.error < inf), default=0.0) or 1.0
        rows: list[list[Cell]] = []
        for at in positions:
            layer = self.layers[at]
            # A layer is often further off than the outputs, which is no failure.
            bar = Bar(layer.error / longest, _percent(layer.error), not (layer.agrees or self.passed))
            rows.append([at + 1, layer.node, layer.op_type, bar, _cosine(layer)])
        return ["layer", "node", "operator", "error", "cosine"], rows


def _percent(error: float) -> str:
    return "infinity" if error == inf else f"{error * 100:.3g}%" if error < 9 else f"{error:.3g} times"


def _cosine(drift: Drift) -> Figure:
    return Figure("" if drift.cosine is None else f"{drift.cosine:.6f}")
