"""Two models on the same inputs, such as a float model and its quantised copy."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from math import ceil, inf
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from arrayort.api.description import engine_of, interface_of, records_of
from arrayort.api.options import SessionOptions
from arrayort.api.providers import ProviderList
from arrayort.api.session import InferenceSession
from arrayort.comparison.contestants import Values, outputs_of
from arrayort.comparison.differences import is_inexact
from arrayort.comparison.drift import Drift, Tally
from arrayort.comparison.model_report import ModelComparison
from arrayort.comparison.search import Progress
from arrayort.comparison.spilling import SpilledValues
from arrayort.comparison.subject import first_telling
from arrayort.errors import blaming
from arrayort.graph.provenance import Fate
from arrayort.graph.source import ModelSource, path_of
from arrayort.graph.types import tensor_within
from arrayort.ops.registry import Kind
from arrayort.samples import UsageError
from arrayort.samples.given import ManyInputs, described, each_feed
from arrayort.samples.made_up import Sizes, telling_recipes

MAX_ERROR = 0.02
# Layers are fetched a portion at a time, which bounds the memory. Each portion loads both models again.
_LEAST_PORTION, _MOST_PORTIONS = 64, 8
_PRODUCTS = ("MatMul", "Gemm", "Conv", "ConvTranspose")


def compare_models(
    reference: ModelSource,
    other: ModelSource,
    inputs: ManyInputs | None = None,
    *,
    max_error: float = MAX_ERROR,
    layers: bool = True,
    providers: ProviderList | None = None,
    sizes: Sizes | None = None,
    seed: int = 0,
    sess_options: SessionOptions | None = None,
    progress: Progress = lambda text: None,
) -> ModelComparison:
    """Measures `other` against `reference`. The result is true if each output's error is within `max_error`.

    `inputs` are a feed, a file or a folder, or an iterable of feeds or of files. Without them one feed is made up.
    """
    if not 0 <= max_error < inf:
        raise UsageError(f"max_error must be a finite number that is not negative, not {max_error}")
    if inputs is not None and sizes:
        raise UsageError("give inputs, or sizes for made-up ones")
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(InferenceSession(model, sess_options, providers, enable_fallback=not providers))
            for model in (reference, other)
        )
        pair = _Pair(first, second)
        if inputs is None:
            choices = (recipe.feeds(interface_of(first).inputs, sizes or {}, seed) for recipe in telling_recipes())
            feeds: Iterable[Values] = [first_telling(first, choices)[1]]
            origin = f"made up with seed {seed}"
        else:
            feeds, origin = each_feed(inputs, first), described(inputs)
        kept = SpilledValues(stack.enter_context(TemporaryFile()))  # An iterator gives each feed only once.
        tallies, count = {name: Tally(name) for name in pair.outputs}, 0
        for count, feed in enumerate(feeds, 1):
            progress(f"comparing outputs: feed {count:,}")
            pair.add_outputs(tallies, feed, count - 1)
            if layers:
                kept[str(count)] = feed
        outputs = [tally.drift(max_error) for tally in tallies.values()]
        if blank := [name for name, tally in tallies.items() if not (tally.has_values or tally.detail)]:
            pair.notes.append(f"The outputs {blank} prove nothing: in both models they are empty, NaN or masked.")
        outputs += [Drift(name, inf, None, None, inf, 0, False, "the other model lacks it") for name in pair.lacking]
        shared = pair.layers(kept, max_error, progress) if layers else []
    names = str(path_of(reference) or "the reference"), str(path_of(other) or "the other model")
    return ModelComparison(*names, origin, count, max_error, outputs, shared, pair.notes)


class _Pair:
    def __init__(self, reference: InferenceSession, other: InferenceSession) -> None:
        self._reference, self._other = reference, other
        self.notes: list[str] = []
        inputs, outputs = (
            [[port.name for port in getattr(interface_of(session), side)] for session in (reference, other)]
            for side in ("inputs", "outputs")
        )
        self._renamed = self._by_position("inputs", *inputs)
        self.outputs = self._by_position("outputs", *outputs) or {
            name: name for name in outputs[0] if name in outputs[1]
        }
        self.lacking = [name for name in outputs[0] if name not in self.outputs]
        if extra := [name for name in outputs[1] if name not in self.outputs.values()]:
            self.notes.append(f"Only the other model has the outputs {extra}.")
        known = {*inputs[0], *self._renamed.values(), *(port.name for port in interface_of(reference).overridable)}
        if unfed := [name for name in inputs[1] if name not in known]:
            raise UsageError(f"the other model needs the inputs {unfed}, but the reference has only {inputs[0]}")
        self._dtypes = {p.name: np.dtype(tensor_within(p.type).dtype) for p in interface_of(other).feedable}

    def _by_position(self, role: str, own: list[str], others: list[str]) -> dict[str, str]:
        """The other model's names by the reference's, if two exporters have named all of them differently."""
        if not own or len(own) != len(others) or not set(own).isdisjoint(others):
            return {}
        self.notes.append(f"The {role} are paired in order, as their names differ: {own} and {others}.")
        return dict(zip(own, others, strict=True))

    def _for_other(self, feeds: Values) -> Values:
        """A converted model may take float16 or int32 where the reference takes wider types."""
        renamed = {self._renamed.get(name, name): value for name, value in feeds.items()}
        return {name: _converted(value, self._dtypes[name]) for name, value in renamed.items() if name in self._dtypes}

    def add_outputs(self, tallies: Mapping[str, Tally], feeds: Values, number: int) -> None:
        with blaming(f"the reference, on feed {number}"):
            expected = outputs_of(self._reference, feeds)
        with blaming(f"the other model, on feed {number}"):
            actual = outputs_of(self._other, self._for_other(feeds))
        for name, tally in tallies.items():
            tally.add(actual[self.outputs[name]], expected[name])

    def layers(self, feeds: Mapping[str, Values], max_error: float, progress: Progress) -> list[Drift]:
        """Asking for a value keeps its node from being fused, so the outputs are measured apart from these."""
        others = set(_float_results(self._other))
        others -= _inside_fusions(self._reference)
        nodes = {name: node for name, node in _float_results(self._reference).items() if name in others and node}
        names, size = list(nodes), max(_LEAST_PORTION, ceil(len(nodes) / _MOST_PORTIONS))
        tallies: list[Tally] = []
        for start in range(0, len(names), size):
            portion = [Tally(name, is_layer=True) for name in names[start : start + size]]
            for number, feed in feeds.items():
                progress(f"comparing layers from {start + 1:,} of {len(names):,}: feed {number} of {len(feeds)}")
                self._add_layers(portion, feed)
            tallies += portion
        # Two exporters may give one name to unrelated values.
        return [t.drift(max_error, *nodes[t.name]) for t in tallies if t.is_comparable]

    def _add_layers(self, tallies: Sequence[Tally], feeds: Values) -> None:
        names = [tally.name for tally in tallies]
        results = self._other.run(names, self._for_other(feeds)), self._reference.run(names, feeds)
        for tally, actual, expected in zip(tallies, *results, strict=True):
            tally.add(actual, expected)


def _converted(value: Any, dtype: np.dtype[Any]) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype == dtype or is_inexact(value.dtype) != is_inexact(dtype):
        return value
    with np.errstate(over="ignore"):
        narrowed = value.astype(dtype) if value.dtype.kind != "O" else value
    return narrowed if is_inexact(dtype) or np.array_equal(narrowed, value) else value


def _inside_fusions(session: InferenceSession) -> set[str]:
    """Values such as a normalisation's mean, which are no layers. Products stay, as they are what gets quantised."""
    positions = {origin: at for at, origin in enumerate(records_of(session).origins)}
    inner: set[str] = set()
    for assignment in records_of(session).assignments:
        fused = [o for o in assignment.origins if any(rewrite.fate is Fate.FUSED for rewrite in o.rewrites)]
        for origin in sorted(fused, key=positions.__getitem__)[:-1]:
            inner.update(origin.outputs if origin.op_type not in _PRODUCTS else ())
    return inner


def _float_results(session: InferenceSession) -> dict[str, tuple[str, ...]]:
    """The floats that depend on the inputs' values, in running order, with each one's node and operator.

    A node that only rearranges gets neither, as its error is that of the node before it.
    """
    graph = engine_of(session).stored.load().graph
    varying = {value for name, value in graph.inputs.items() if name not in graph.defaults}
    results: dict[str, tuple[str, ...]] = {}
    for node in graph.nodes:
        if node.definition.kind is Kind.SHAPE or varying.isdisjoint(node.present_inputs):
            continue
        varying.update(node.outputs)
        identity = () if node.definition.kind is Kind.VIEW else (node.origins[0].name, node.origins[0].op_type)
        for value in node.outputs:
            if value.name in engine_of(session).value_names and value.dtype is not None and is_inexact(value.dtype):
                results[value.name] = identity
    graph.dismantle()
    return results
