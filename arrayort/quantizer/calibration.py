"""What the layers read on the user's inputs, summed up in memory that does not grow with their number."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.array.protocol import Array
from arrayort.quantizer.layers import Layer, Work

_SAMPLE_ROWS = 256


class Statistics:
    """Of each channel that some layers read. A row is one value of each channel: a token, or a pixel."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers, self._axis = layers, 1 if layers[0].work is Work.CONVOLUTION else -1
        channels = layers[0].weights.shape[max(self._axis, 0)]
        self.rows = 0
        self.lowest, self.highest = np.full(channels, np.inf, FLOAT32), np.full(channels, -np.inf, FLOAT32)
        self._sums, self._squares = np.zeros(channels), np.zeros(channels)
        # The rows that drew the lowest lots are a fair sample of all.
        self.sample, self._lots = np.empty((0, channels), FLOAT32), np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, x: Array) -> None:
        rows = np.moveaxis(x, self._axis, -1).reshape(-1, len(self._sums))
        self.rows += len(rows)
        self.lowest, self.highest = np.minimum(self.lowest, rows.min(0)), np.maximum(self.highest, rows.max(0))
        self._sums += rows.sum(0, FLOAT64)
        self._squares += np.einsum("rc,rc->c", rows, rows, dtype=FLOAT64)
        lots = self._random.random(len(rows))
        drawn = np.argsort(lots)[:_SAMPLE_ROWS]
        lots, sample = np.concatenate([self._lots, lots[drawn]]), np.concatenate([self.sample, rows[drawn]])
        kept = np.argsort(lots)[:_SAMPLE_ROWS]
        self._lots, self.sample = lots[kept], sample[kept]

    @property
    def are_finite(self) -> bool:
        return bool(np.isfinite(self.lowest).all() and np.isfinite(self.highest).all())

    @property
    def means(self) -> Array:
        return (self._sums / self.rows).astype(FLOAT32)

    @property
    def variances(self) -> Array:
        return np.maximum(self._squares / self.rows - (self._sums / self.rows) ** 2, 0)


class Calibration:
    """Layers that share a source or weights share their statistics, and so one quantiser or one copy of the weights."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        multiplying = [layer for layer in layers if layer.work in (Work.PRODUCT, Work.CONVOLUTION)]
        family_of = {layer: {layer} for layer in multiplying}
        first_with: dict[Hashable, Layer] = {}
        for layer in multiplying:
            for key in (
                (layer.work, layer.scope, layer.source),
                (layer.work, layer.constants[1][0], layer.weights.shape),
            ):
                family = family_of[layer] | family_of[first_with.setdefault(key, layer)]
                family_of |= dict.fromkeys(family, family)
        self.statistics: dict[Layer, Statistics] = {}
        for layer in multiplying:
            if layer not in self.statistics:
                members = [other for other in multiplying if other in family_of[layer]]
                self.statistics |= dict.fromkeys(members, Statistics(members))
        self._rows, self._runs = Counter[Layer](), Counter[Layer]()

    def observe(self, sources: Mapping[Layer, Array]) -> None:
        """What each layer has read in one run, which is nothing in a branch that was not taken."""
        seen = set()
        for layer, x in sources.items():
            if not x.size:
                continue
            self._runs[layer] += 1
            if statistics := self.statistics.get(layer):
                self._rows[layer] += x.size // len(statistics.lowest)
                if (key := (statistics, layer.scope, layer.source)) not in seen:
                    seen.add(key)
                    with np.errstate(all="ignore"):
                        statistics.add(x)

    def has_run(self, layer: Layer) -> bool:
        return self._runs[layer] > 0

    def rows_per_run(self, layer: Layer) -> float:
        """About how often a run uses each of the layer's weights. It is 0 where that is not measured."""
        return self._rows[layer] / max(self._runs[layer], 1)
