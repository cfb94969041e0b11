"""What the search for a diverging node works with: pieces of the model, run in about the memory of one run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from arrayort.api.options import SessionOptions, without_added_weights
from arrayort.comparison.contestants import Contestant, Values
from arrayort.comparison.pieces import Piece, Pieces, Step
from arrayort.comparison.spilling import with_external_weights
from arrayort.comparison.subject import NUMPY, Subject, unoptimised
from arrayort.errors import ERRORS

Progress: TypeAlias = Callable[[str], object]

# A portion's values may take this share of the model's size, as smaller portions cost more loads.
_PORTION_SHARE, _LEAST_PORTION_BYTES = 4, 16 << 20


class Search:
    def __init__(self, subject: Subject, feeds: Values, outputs: list[str], folder: Path, progress: Progress) -> None:
        self.feeds, self.progress, self._path = feeds, progress, folder / "piece.onnx"
        self._options = _for_pieces(subject.options)
        progress("measuring the model's values")
        types = {name: value.type for name, value in subject.stored.load().values.items()}
        self.pieces = Pieces(with_external_weights(subject.stored, folder), types, feeds, outputs)
        self._portion_bytes = max(subject.stored.size // _PORTION_SHARE, _LEAST_PORTION_BYTES)
        self._byte_sizes: dict[str, int] = {}
        with suppress(*ERRORS):  # If NumPy cannot run the model, each step becomes a portion of its own.
            self._byte_sizes = self.pieces.byte_sizes(partial(self._run, NUMPY, unoptimised(self._options)), feeds)

    def evaluate(self, contestant: Contestant, piece: Piece) -> Values:
        return self._run(contestant, self._options, piece)

    def _run(self, contestant: Contestant, options: SessionOptions, piece: Piece) -> Values:
        model, feeds = piece
        self._path.write_bytes(model.SerializeToString())
        return contestant.evaluate(self._path, feeds, options)

    def portions(self, steps: Sequence[Step], task: str) -> Iterator[Sequence[Step]]:
        """Consecutive steps whose inputs and results fit in memory together. An unknown size fills a portion."""
        start = used = 0
        for index, step in enumerate(steps):
            needed = sum(self._byte_sizes.get(name, self._portion_bytes) for name in (*step.reads, *step.writes))
            if index > start and used + needed > self._portion_bytes:
                self.progress(f"{task}: node {start + 1:,} of {len(steps):,}")
                yield steps[start:index]
                start, used = index, 0
            used += needed
        if steps:
            self.progress(f"{task}: node {start + 1:,} of {len(steps):,}")
            yield steps[start:]


@contextmanager
def searching(subject: Subject, feeds: Values, outputs: list[str], progress: Progress) -> Iterator[Search]:
    """Among the nodes that `outputs` depend on."""
    with TemporaryDirectory(prefix="arrayort-compare-") as folder:
        yield Search(subject, feeds, outputs, Path(folder), progress)


def _for_pieces(options: SessionOptions) -> SessionOptions:
    """A piece has the added initializers already, and must not write over the files of the whole model."""
    own = without_added_weights(options)
    own.optimized_model_filepath, own.enable_profiling = "", False
    return own
