"""Writes a model in fewer bits, within a budget for its error: see docs/quantize.md."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arrayort.graph.source import ModelSource
    from arrayort.quantizer.measuring import Metric
    from arrayort.quantizer.report import QuantizationReport
    from arrayort.samples.given import ManyInputs


def quantize(
    model: ModelSource,
    inputs: ManyInputs,
    path: str | os.PathLike[str],
    *,
    max_error: float = 0.02,
    metric: Metric | None = None,
    method: str | None = None,
    exclude: str | Collection[str] = (),
    progress: bool = True,
) -> QuantizationReport:
    """Writes `model` to `path` in fewer bits, with an error of at most `max_error` on feeds held out from `inputs`.

    The error is the outputs' relative root mean square, or the mean of `metric(reference_outputs, outputs)`. `method`
    is "int8", "int8-weights", "int4-weights" or "float16" for all layers. `exclude` names nodes to leave as they are.
    """
    from arrayort.quantizer.budget import write_within_budget  # Programs that only run models do not wait for it.

    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    return write_within_budget(model, inputs, path, max_error, metric, method, excluded, progress)
