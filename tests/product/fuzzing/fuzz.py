"""Loads and runs damaged models: `python -m tests.product.fuzzing.fuzz --first 0 --cases 100000`.

A case depends only on its seed, and a negative one damages a file that ONNX Runtime has saved, without
compiling kernels for it.
Cases run in a child process with capped memory and time, which is replaced when it dies.
Each finding is printed with its seed; `--first SEED --cases 1 --show` prints the model and the traceback.
"""

import argparse
import faulthandler
import multiprocessing
import os
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import onnx

import arrayort
from arrayort.errors import ERRORS
from arrayort.graph.interface import fits
from arrayort.graph.load import load_model
from tests.processes import cap_memory
from tests.product.fuzzing.corpus import drawn
from tests.product.fuzzing.mutations import mutated
from tests.product.fuzzing.peer_files import damaged_peer_file
from tests.support import session

_TENSOR_BYTES, _SPARE_BYTES = 4 << 20, 512 << 20
# In seconds. The first two count the child's CPU time, so a busy machine causes no finding.
_TERMINATE_AFTER, _HANG_AFTER, _DEADLOCK_AFTER = 1, 10, 600


def stray(error):
    """The internal exception that `error` is, or merely wraps."""
    cause = error
    while cause.__cause__ is not None and isinstance(cause, ERRORS):
        cause = cause.__cause__
    is_shown = cause is error or f"{type(cause).__name__}: " in str(error) or isinstance(cause, MemoryError)
    return cause if is_shown and not isinstance(cause, ERRORS) else None


def describe(error):
    frames = traceback.extract_tb(error.__traceback__)
    where = next((frame for frame in reversed(frames) if "arrayort" in Path(frame.filename).parts), frames[-1])
    return f"{type(error).__name__} at {Path(*Path(where.filename).parts[-2:])}:{where.lineno}: {str(error)[:100]!r}"


def attempt(data, feeds, **settings):
    """The results, or None for a proper refusal."""
    options = arrayort.RunOptions()
    signal.signal(signal.SIGVTALRM, lambda *_: setattr(options, "terminate", True))
    signal.setitimer(signal.ITIMER_VIRTUAL, _TERMINATE_AFTER)
    try:
        loaded = session(data, threads=1, **settings)
        names = {port.name for port in loaded.get_inputs()}
        return loaded.run(None, {name: feeds[name] for name in names}, options) if names <= feeds.keys() else None
    except Exception as error:
        if (cause := stray(error)) is not None and "api/feeds.py" not in describe(cause):  # Those are documented.
            raise cause from None
    return None


def layout(results):
    return [(y.dtype.name, y.shape) if isinstance(y, np.ndarray) else type(y) for y in results]


def contradicts_inference(data, results):
    """Kernels are chosen by what was inferred."""
    return any(
        isinstance(y, np.ndarray) and not (value.dtype in (None, y.dtype) and fits(y.shape, value.shape))
        for value, y in zip(load_model(data).graph.outputs.values(), results, strict=False)
    )


def run_case(seed, saved, show):
    """Returns "ran", "refused" or a finding."""
    random = Random(seed)
    if seed < 0:
        model, feeds, data = damaged_peer_file(random)
    else:
        model, feeds = drawn(random, saved)
        data = mutated(random, model, feeds)
    if show:
        print(onnx.printer.to_text(model), feeds, flush=True)
    before = {name: x.tobytes() for name, x in feeds.items() if isinstance(x, np.ndarray)}
    try:
        results = [attempt(data, feeds, native=fast and seed >= 0, optimize=fast) for fast in (False, True)]
    except Exception as error:
        if show:
            traceback.print_exception(error)
        return describe(error)
    if any(feeds[name].tobytes() != content for name, content in before.items()):
        return "a feed changed"
    if None not in results and layout(results[0]) != layout(results[1]):
        return f"the paths disagree: {layout(results[0])} and {layout(results[1])}"
    if results[0] is not None and contradicts_inference(data, results[0]):
        return f"inference did not expect {layout(results[0])} of {sorted({n.op_type for n in model.graph.node})}"
    return "refused" if results[0] is None else "ran"


def work(seeds, saved, show, pipe):
    os.environ["ARRAYORT_MAX_TENSOR_BYTES"] = str(_TENSOR_BYTES)
    cap_memory(_SPARE_BYTES)
    warnings.simplefilter("ignore")
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, _HANG_AFTER)
        pipe.send(run_case(seed, saved, show))


def outcomes(seeds, saved, show):
    context = multiprocessing.get_context("fork")
    while seeds:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(seeds, saved, show, writer), daemon=True)
        child.start()
        writer.close()
        while seeds:
            seed, seeds = seeds[0], seeds[1:]
            if not reader.poll(_DEADLOCK_AFTER):
                child.kill()
            try:
                yield seed, reader.recv()
            except EOFError:
                child.join()
                yield seed, "a hang" if child.exitcode == -signal.SIGPROF else f"an exit with status {child.exitcode}"
                break


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cases", type=int, default=10**9)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--corpus", type=Path, help="more models: see corpus.py")
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    saved = sorted(given.corpus.glob("*.pickle")) if given.corpus else []
    counts, deadline = Counter(), time.monotonic() + 60 * given.minutes
    for seed, outcome in outcomes(range(given.first, given.first + given.cases), saved, given.show):
        if outcome not in ("ran", "refused"):
            print(f"seed {seed}: {outcome}", flush=True)
            outcome = "findings"
        counts[outcome] += 1
        if time.monotonic() > deadline:
            break
    print(f"{counts['ran']} ran, {counts['refused']} refused, {counts['findings']} findings")
    return bool(counts["findings"])


if __name__ == "__main__":
    sys.exit(main())
