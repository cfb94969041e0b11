"""The model that is compared, and one provider's attempt at it."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from arrayort.api.description import engine_of, interface_of, records_of
from arrayort.api.options import GraphOptimizationLevel, SessionOptions, load_settings, without_entry
from arrayort.api.providers import NO_CPU_FALLBACK
from arrayort.api.session import InferenceSession
from arrayort.comparison.contestants import Contestant, Session, Values, outputs_of
from arrayort.comparison.differences import is_inexact
from arrayort.comparison.findings import ProviderResult, Status
from arrayort.errors import ERRORS, EPFail, message_of
from arrayort.graph.source import ModelSource, path_of
from arrayort.samples.given import InputFile, listed, plain_feeds, read_inputs
from arrayort.samples.made_up import Sizes, telling_recipes

Inputs: TypeAlias = Mapping[str, Any] | str | os.PathLike[str] | list[InputFile] | None
NUMPY = Contestant.named("numpy")


@dataclass(frozen=True)
class Attempt:
    """Its status is REFERENCE if it has outputs, until they are judged."""

    result: ProviderResult
    outputs: Values | None = None
    feeds: Values = field(default_factory=dict)
    kernels: Mapping[str, str] = field(default_factory=dict)  # By the names of the model's nodes, once it has loaded.


class Subject:
    def __init__(self, model: ModelSource, options: SessionOptions | None) -> None:
        """A fault of the model itself is raised here, and so never blamed on a provider."""
        self._source = model
        self.session = InferenceSession(model, unoptimised(options), [NUMPY.request[:2]])
        self.stored = engine_of(self.session).stored
        self.options = options or SessionOptions()
        self.name = str(path_of(model) or self.session.get_modelmeta().graph_name or "the model")

    def sha256(self) -> str:
        digest = hashlib.sha256(self.stored.encoded())
        for location in sorted(self.stored.files):
            digest.update(self.stored.files[location][:])
        return digest.hexdigest()

    def feeds(self, inputs: Inputs, sizes: Sizes, seed: int) -> tuple[Iterable[Values], str]:
        """Feeds to try in turn, and where they are from."""
        if inputs is None:
            made_up = (recipe.feeds(interface_of(self.session).inputs, sizes, seed) for recipe in telling_recipes())
            return made_up, f"made up with seed {seed}"
        if isinstance(inputs, Mapping):
            return [plain_feeds(inputs, self.session)], "from the caller"
        files = inputs if isinstance(inputs, list) else [InputFile.parsed(os.fspath(inputs))]
        return [read_inputs(files, self.session)], f"from {listed(files)}"

    def attempt(self, contestant: Contestant, choices: Iterable[Values]) -> Attempt:
        """Each contestant loads the model's files anew, so a change to them is raised, not blamed on a provider."""
        if reason := contestant.unavailable_reason():
            return Attempt(ProviderResult(contestant.label, Status.UNAVAILABLE, reason))
        attempt = self._attempt(contestant, choices)
        self.stored.require_files_unchanged(load_settings(self.options).files)
        return attempt

    def _attempt(self, contestant: Contestant, choices: Iterable[Values]) -> Attempt:
        result, kernels = ProviderResult(contestant.label, Status.REFERENCE), {}
        try:
            with closing(contestant.open(self._source, self.options)) as session:
                if isinstance(session, InferenceSession):
                    taken, total = contestant.share(session)
                    result = replace(result, nodes_taken=taken, nodes_total=total)
                    kernels = {origin.name: a.kernel for origin, a in records_of(session).principals().items()}
                if reason := contestant.idle_reason(session):
                    return Attempt(replace(result, status=Status.IDLE, reason=reason))
                return Attempt(result, *first_telling(session, choices), kernels)
        except ERRORS as error:
            reason = f"{type(error).__name__}: {message_of(error)}"
            return Attempt(replace(result, status=Status.FAILED, reason=reason), kernels=kernels)


def unoptimised(options: SessionOptions | None) -> SessionOptions:
    plain = without_entry(options or SessionOptions(), NO_CPU_FALLBACK)
    plain.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    return plain


def first_telling(session: Session, choices: Iterable[Values]) -> tuple[Values, Values]:
    """The first outputs without NaN, with their feeds; or else the last that there are."""
    found, failures = None, []
    for feeds in choices:
        try:
            found = outputs_of(session, feeds), feeds
        except EPFail:  # No other inputs may hide a provider's own fault.
            raise
        except ERRORS as error:
            failures.append(error)
        else:
            if not any(map(has_nan, found[0].values())):
                break
    if found is None:
        raise failures[-1]
    return found


def has_nan(value: Any) -> bool:
    return isinstance(value, np.ndarray) and is_inexact(value.dtype) and bool(np.isnan(value).any())
