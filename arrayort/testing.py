"""Checks for users' tests, that providers agree on a model, or two models with each other: see docs/compare.md."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arrayort.api.options import SessionOptions
from arrayort.comparison.comparing import compare_providers, write_reference
from arrayort.comparison.contestants import Contestant, Named
from arrayort.comparison.model_report import ModelComparison
from arrayort.comparison.models import compare_models
from arrayort.comparison.report import Comparison
from arrayort.comparison.subject import Inputs, Subject
from arrayort.conformance.report import Conformance
from arrayort.conformance.running import check_conformance
from arrayort.errors import Fail
from arrayort.graph.source import ModelSource
from arrayort.samples.made_up import Sizes

__all__ = [
    "Comparison",
    "Conformance",
    "ModelComparison",
    "assert_providers_agree",
    "check_conformance",
    "compare_models",
    "compare_providers",
    "save_reference",
]


def assert_providers_agree(
    model: ModelSource, inputs: Inputs = None, providers: Sequence[Named] | str | None = None, **keywords: Any
) -> Comparison:
    """As `compare_providers`, but raises AssertionError with the report if a provider differs or did not run."""
    __tracebackhide__ = True  # pytest shows the caller's line.
    if not (comparison := compare_providers(model, inputs, providers, **keywords)):
        raise AssertionError(f"the providers do not agree\n{comparison}")
    return comparison


def save_reference(
    path: str | os.PathLike[str],
    model: ModelSource,
    inputs: Inputs = None,
    provider: Named = "numpy",
    *,
    sizes: Sizes | None = None,
    seed: int = 0,
    sess_options: SessionOptions | None = None,
) -> None:
    """Writes the inputs and the provider's outputs, for `reference=path` on another machine."""
    subject = Subject(model, sess_options)
    result = write_reference(Path(path), subject, Contestant.named(provider), inputs, sizes or {}, seed)
    if not result.passed:
        raise Fail(f"no reference was saved: {result.provider}: {result.status}: {result.reason}")
