"""RoiAlign and MaxRoiPool on images whose channels lie last. A task pools one row of one region's bins."""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import isnan, maximum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable

# What a kernel refuses besides a number of samples.
NOT_A_NUMBER, INFINITE = -1, -2
_ABREAST = 4
_MOST_SAMPLES_ALONG = 2.0**31  # Keeps the product of two counts within 64 bits.


class Pooling(NamedTuple):
    """Dense tensors and their sizes. Pairs give the vertical axis first."""

    pixels: Any  # [images, height, width, channels]
    images: Any  # For each region.
    corners: Any  # [regions, 4]: left, top, right and bottom, in pixels.
    out: Any  # [regions, *bins, channels]
    sizes: Any
    bins: Any
    channels: Any

    def row(self, k: TaskBuilder) -> tuple[Pointer, Pointer, Staged, Pointer]:
        """The task's image, its region's corners, the number of its row, and where that row goes."""
        region = k.task // self.bins[0]
        image = self.pixels + self.images[region] * self.sizes[0] * self.sizes[1] * self.channels
        return image, self.corners + region * 4, k.task % self.bins[0], self.out + k.task * self.bins[1] * self.channels


def _real(x: Staged) -> Staged:
    return x.convert("sitofp", "float")


def _whole(x: Staged) -> Staged:
    return x.convert("fptosi", "i64")


def refuse_non_finite(k: TaskBuilder, values: Pointer, count: Staged) -> None:
    for at in k.range(count):
        with k.when(~(abs(values[at]) < inf)):
            k.refuse(isnan(values[at]).select(k.integer(NOT_A_NUMBER), INFINITE))


class _Samples(NamedTuple):
    """Where a region's samples lie along one axis."""

    start: Staged
    bin_size: Staged
    number: Staged  # In each bin.
    size: Staged

    def taps(self, k: TaskBuilder, bin_: Staged) -> Iterator[list[tuple[Staged, Staged]]]:
        """For each sample of a bin, two pixels with their weights."""
        for sample in k.range(self.number):
            position = self.start + _real(bin_) * self.bin_size
            position += (_real(sample) + 0.5) * self.bin_size / _real(self.number)
            is_inside = (position >= -1) & (position <= _real(self.size))
            position = is_inside.select(position, 0).at_least(0).at_most(_real(self.size - 1))
            below = _whole(position).at_most(self.size - 1)
            rest = position - _real(below)
            yield [(below, is_inside.select(1 - rest, 0)), ((below + 1).at_most(self.size - 1), rest)]


def align(
    k: TaskBuilder, given: Pooling, sampling_ratio: Staged, most_samples: Staged, *, half_pixel: bool, averages: bool
) -> None:
    image, corners, row, out = given.row(k)
    axes = []
    for first, size, bins in zip((1, 0), given.sizes, given.bins, strict=True):
        extent = corners[first + 2] - corners[first]
        bin_size = (extent if half_pixel else extent.at_least(1)) / _real(bins)
        fitting = _whole(bin_size.intrinsic("ceil").at_least(0).at_most(_MOST_SAMPLES_ALONG))
        axes.append(_Samples(corners[first], bin_size, (sampling_ratio > 0).select(sampling_ratio, fitting), size))
    samples = axes[0].number * axes[1].number
    with k.when(samples > most_samples):
        k.refuse(samples)
    is_sampled = (samples > 0) & (samples <= most_samples)
    down, across = axes[0]._replace(number=is_sampled.select(axes[0].number, 0)), axes[1]
    combine, neutral = (Staged.__add__, 0) if averages else (maximum, -inf)
    for column in k.range(given.bins[1]):
        for channel, mask in k.vectors(given.channels, abreast=_ABREAST):
            total = Variable(k.vector(neutral))
            for rows in down.taps(k, row):
                line = Variable(k.vector(neutral))  # Summing in two stages keeps the chains of additions short.
                for columns in across.taps(k, column):
                    a, b, c, d = (
                        image.load((y * across.size + x) * given.channels + channel, mask) * (y_weight * x_weight)
                        for y, y_weight in rows
                        for x, x_weight in columns
                    )
                    line.set(combine(line.get(), combine(combine(a, b), combine(c, d))))
                total.set(combine(total.get(), line.get()))
            value = total.get() / _real(samples) if averages else total.get()
            out.store(column * given.channels + channel, is_sampled.select(value, 0), mask)


def _bin_bounds(first: Staged, last: Staged, bin_: Staged, bins: Staged, size: Staged) -> list[Staged]:
    bin_size = (last - first + 1).at_least(1) / _real(bins)
    edges = (_real(bin_) * bin_size).intrinsic("floor"), (_real(bin_ + 1) * bin_size).intrinsic("ceil")
    return [_whole((first + edge > 0).select(first + edge, 0).at_most(_real(size))).at_most(size) for edge in edges]


def pool_maxima(k: TaskBuilder, given: Pooling) -> None:
    image, corners, row, out = given.row(k)
    top, bottom = _bin_bounds(corners[1], corners[3], row, given.bins[0], given.sizes[0])
    for column in k.range(given.bins[1]):
        left, right = _bin_bounds(corners[0], corners[2], column, given.bins[1], given.sizes[1])
        for channel, mask in k.vectors(given.channels, abreast=_ABREAST):
            most = Variable(k.vector(-inf))
            for y in k.range(bottom, start=top):
                for x in k.range(right, start=left):
                    most.set(maximum(most.get(), image.load((y * given.sizes[1] + x) * given.channels + channel, mask)))
            out.store(column * given.channels + channel, (most.get() == -inf).select(0, most.get()), mask)
