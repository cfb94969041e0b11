"""Uses other than one large input again and again, beside ONNX Runtime."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import beam_search, built, streaming
from bench.agreement import FLOAT_TOLERANCE, difference, tolerance
from bench.decoder import token_feeds
from bench.mixture import empty_mixture_cache
from bench.models import MINILM, MODELS, Model, continuation, tokens
from bench.race import Contestant, race, speed
from bench.results import Table
from bench.runtimes import open_session
from bench.workloads import Decoding, Repeated, Workload, new_lengths


class Duel(NamedTuple):
    fetch: Callable[[], Path]
    workload: Workload
    target: float = 1  # The least speed.
    counts_compiles: bool = False  # Then none may follow the first run.
    model: Model | None = None  # If quantised: it gives the feeds and the tolerance.


LENGTHS = {
    "minilm-new-lengths": Duel(MINILM, new_lengths, counts_compiles=True),
    "minilm-new-short-lengths": Duel(MINILM, partial(new_lengths, longest=64), 1 / 0.8, counts_compiles=True),
    "minilm-batch-32": Duel(MINILM, Repeated(tokens(32, 48, padded=True)), counts_compiles=True),
}
DECODING = {
    "decode-float32": Duel(partial(built.fused_decoder, four_bits=False), Decoding(token_feeds)),
    "decode-4-bit": Duel(partial(built.fused_decoder, four_bits=True), Decoding(token_feeds)),
    "decode-mixture": Duel(built.mixture, Decoding(token_feeds, first_cache=empty_mixture_cache)),
    "decode-unfused": Duel(MODELS["smollm2"].fetch, Decoding(continuation)),
}
SEARCH = {"beam-search": Duel(beam_search.model, Repeated(beam_search.feeds(), output=1))}
TREES = {
    f"{fetch.__name__}-{label}": Duel(fetch, Repeated(built.rows(count), output=1), target)
    for fetch in (built.forest, built.boosted)
    for label, count, target in (("1-row", 1, 1 / 1.1), ("10000-rows", 10_000, 1))
}
QUANTIZED = {
    f"{name}-{form.lower()}": Duel(
        partial(built.quantized, name, form),
        Repeated(MODELS[name].feeds()),
        target,
        model=replace(MODELS[name], unquantized=MODELS[name].fetch),
    )
    for name, target in (("resnet50", 1), ("mobilenet-v2", 1.2))
    for form in ("QDQ", "QOperator")
}
QUANTIZED["minilm-4-bit-batch-32"] = Duel(built.four_bit_minilm, Repeated(tokens(32, 48, padded=True)), 1.2)
CALL = {
    "two-nodes": Duel(built.two_nodes, Repeated(built.rows(1, 16)), 1 / 1.1),
    "streaming-lstm": Duel(streaming.model, Repeated(streaming.feeds()), 1.2),
}


def _files_in(folder: str) -> int:
    return sum(path.is_file() for path in Path(folder).rglob("*"))


def against_onnxruntime(title: str, duels: Mapping[str, Duel], runtime: str, rounds: int) -> list[Table]:
    columns = {"case": "", f"{runtime} ms": ".4g", "ONNX Runtime ms": ".4g", "speed": ".2f", "quartiles": ".2f"}
    columns |= {"target": ".2f", "difference": ".0e"}
    table = Table(title, columns | ({"compiles": "d"} if any(d.counts_compiles for d in duels.values()) else {}))
    for name, duel in duels.items():
        path = duel.fetch()
        with tempfile.TemporaryDirectory() as kernels:  # In an empty cache, each compile leaves a file.
            environment = {"ARRAYORT_CACHE_DIR": kernels} if duel.counts_compiles else {}
            with (
                Contestant(runtime, path, duel.workload, 0, **environment) as ours,
                Contestant("onnxruntime", path, duel.workload) as peer,
            ):
                pairs, compiled = [(ours.latest, peer.latest)], _files_in(kernels)
                seconds = race([ours, peer], rounds)
                pairs.append((ours.latest, peer.latest))
                compiles = _files_in(kernels) - compiled
        most = FLOAT_TOLERANCE
        if duel.model:
            feeds = duel.model.feeds()
            exact = open_session("onnxruntime", path, exact_sums=True).run(None, feeds)[0]
            pairs, most = [(actual, exact) for actual, _ in pairs], tolerance(duel.model, feeds, exact)
        error = max(difference(*pair) for pair in pairs)
        low, ratio, high = speed(*seconds)
        cells = *(np.median(seconds, 1) * 1e3), ratio, (low, high), duel.target, error, compiles
        table.add(name, *cells, speed=ratio >= duel.target, difference=error <= most, compiles=not compiles)
    return [table]
