"""What a contestant does while it is timed."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, TypeAlias

import numpy as np

from bench.models import Feeds, empty_cache, tokens

Opener: TypeAlias = Callable[[], Any]
Timed: TypeAlias = tuple[float, np.ndarray]  # Seconds a run, and an output to compare.
# It opens a session, and gives one item after its first run and one for each burst after that.
Workload: TypeAlias = Callable[[Opener], Iterator[Timed]]

_BURST_SECONDS = 0.1
_BURST_RUNS = 8  # Where no two runs are alike, so that all contestants must make the same ones.


def timed(session: Any, feeds: Feeds) -> tuple[float, list[np.ndarray]]:
    start = time.perf_counter()
    outputs = session.run(None, feeds)
    return time.perf_counter() - start, outputs


def run_times(session: Any, feeds: Feeds, seconds: float) -> list[float]:
    """Of as many runs as fill `seconds`."""
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        times.append(timed(session, feeds)[0])
    return times


@dataclass
class Repeated:
    """The median of runs on the same feeds. `output` is the position of the one to compare."""

    feeds: Feeds
    output: int = 0

    def __call__(self, opener: Opener) -> Iterator[Timed]:
        session = opener()
        seconds, outputs = timed(session, self.feeds)
        while True:
            yield seconds, outputs[self.output]
            # The first run wakes the threads and refills the caches, which is nothing to one as long as a burst.
            seconds, outputs = timed(session, self.feeds)
            if seconds < _BURST_SECONDS:
                seconds = median(run_times(session, self.feeds, _BURST_SECONDS))


@dataclass
class Sustained:
    """Seconds a run when each of several sessions is kept busy by a thread of its own."""

    feeds: Feeds
    sessions: int = 1

    def __call__(self, opener: Opener) -> Iterator[Timed]:
        sessions = [opener() for _ in range(self.sessions)]
        seconds, outputs = [timed(session, self.feeds) for session in sessions][-1]
        with ThreadPoolExecutor(self.sessions) as threads:
            while True:
                yield seconds, outputs[0]
                times = threads.map(lambda session: run_times(session, self.feeds, 4 * _BURST_SECONDS), sessions)
                seconds = 1 / sum(1 / fmean(each) for each in times)


def _in_bursts(runs: Iterator[Timed]) -> Iterator[Timed]:
    yield next(runs)
    while True:
        _, *burst = (next(runs) for _ in range(1 + _BURST_RUNS))
        yield fmean(seconds for seconds, _ in burst), burst[-1][1]


def new_lengths(opener: Opener, longest: int = 200) -> Iterator[Timed]:
    """Texts of 8 tokens or more. No session meets a length twice: when all are used up, another is opened."""

    def runs() -> Iterator[Timed]:
        while True:
            session = opener()
            for length in np.random.default_rng(0).permutation(np.arange(8, longest + 1)).tolist():
                seconds, outputs = timed(session, tokens(1, length))
                yield seconds, outputs[0]

    return _in_bursts(runs())


@dataclass
class Decoding:
    """A decoder takes a prompt, and then one token at a time, so that its cache has a new length in each run."""

    token_feeds: Callable[[list[int], int], Feeds]  # From the new tokens and the text's length with them.
    prompt_length: int = 32
    first_cache: Callable[[], Feeds] = empty_cache

    def __call__(self, opener: Opener) -> Iterator[Timed]:
        return _in_bursts(self._steps(opener()))

    def _steps(self, session: Any) -> Iterator[Timed]:
        text = tokens(1, 1024)["input_ids"][0].tolist()
        while True:
            cache, start = self.first_cache(), 0
            for length in range(self.prompt_length, len(text)):
                seconds, (logits, *presents) = timed(session, self.token_feeds(text[start:length], length) | cache)
                cache, start = dict(zip(cache, presents, strict=True)), length
                yield seconds, logits
