"""A template gives what a trace would, word for word, or else nothing."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache

import numpy as np
import pytest

from arrayort import errors, limits
from arrayort.compiler import templates, tracer
from arrayort.compiler.fragment import Facts
from arrayort.compiler.operations import Argument, Group, Operation
from arrayort.compiler.reporting import Note
from arrayort.compiler.symbols import Symbol, symbolic_trace
from arrayort.compiler.tensor import Form, dense_strides
from arrayort.eps.cpu import recorder
from arrayort.eps.cpu.native import NativeCompiler
from arrayort.eps.cpu.options import CpuOptions
from tests.compiler.programs import choice, random_program
from tests.eps.cpu.harness import model_of
from tests.eps.cpu.test_decoding import grouped_query, step, tables
from tests.support import assert_same, floats, node, session

SEEDS = int(os.environ.get("ARRAYORT_TEST_SEEDS", 50))
SIZES = [5, 6, 7, 9, 0, 1, 2, 3, 15, 16, 17, 63, 64, 65, 127, 128, 129, 511, 513, 4095, 4096, 4097, 9001, 8, 1, 0, 33]


def message_of(refusal):
    with pytest.raises(errors.ERRORS) as raised:
        refusal(-(10**9))
    return raised.type, str(raised.value)


@pytest.fixture
def counts(monkeypatch):
    """Compares each fragment that a template makes with a fresh trace's, and counts what happens."""
    counts, fragment_of = Counter(), tracer.fragment_of

    def checked(group, arguments, tables, cache, trace):
        calls = []
        made = fragment_of(group, arguments, tables, cache, lambda *given: calls.append(1) or trace(*given))
        counts["traces"] += len(calls)
        if not calls:
            counts["hits"] += 1
            try:
                fresh = trace(group, arguments, {})
            except Exception as error:
                pytest.fail(f"a template accepts what a trace refuses: {error!r}")
            assert made.words.tolist() == fresh.words.tolist()
            assert made.equals(fresh)
            refusals = [{at: (n, message_of(f)) for at, (n, f) in x.refusals.items()} for x in (made, fresh)]
            assert refusals[0] == refusals[1]
        return made

    monkeypatch.setattr(tracer, "fragment_of", checked)
    return counts


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(templates, "_FREE_ATTEMPTS", 1000)


@pytest.fixture
def uncompiled(monkeypatch):
    """Kernels get numbers in place of addresses."""
    numbers = {}
    monkeypatch.setattr(recorder.Kernel, "__call__", lambda kernel: numbers.setdefault(kernel, len(numbers)))
    monkeypatch.setattr(NativeCompiler, "load_kernels", lambda compiler, kernels: None)


def fragments_of(function, argument_count, result_count=1, threads=2):
    """A function from forms to the fragment of `function(xp, *arrays)`."""
    compiler, inputs = NativeCompiler(threads, CpuOptions.parsed({})), range(1, 1 + argument_count)
    outputs = range(inputs.stop, inputs.stop + result_count)
    operation = Operation(0, function, list(map(Argument, inputs)), outputs, "program", Note(""))
    group = Group([operation], outputs, outputs[:1], compiler.number)
    return lambda *forms: tracer.Tracer(compiler).fragment(group, list(map(Facts, forms)))


def vector(size):
    return Form(np.dtype(np.float32), (size,), (1,))


@pytest.mark.usefixtures("eager", "uncompiled")
def test_random_programs(counts):
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        with np.errstate(all="ignore"):
            program, feeds, results = random_program(rng, length=3)
        fragment = fragments_of(program, len(feeds), len(results), threads=choice(rng, [1, 2, 8]))
        free, orders = choice(rng, feeds[0].shape or [1]), [rng.permutation(x.ndim).tolist() for x in feeds]
        for size in [*SIZES[:3], *rng.choice(SIZES, 7).tolist(), free, free, free]:
            shapes = [tuple([size if n == free else n for n in x.shape]) for x in feeds]
            gap, offset = choice(rng, [1, 1, 1, 1, 2, -1, 0, 7]) if seed % 2 else 1, int(rng.integers(3))
            strides = [tuple([gap * n for n in dense_strides(*each)]) for each in zip(shapes, orders, strict=True)]
            with suppress(tracer.Stuck, *errors.ERRORS):  # Some programs fit only their own sizes.
                fragment(*[Form(x.dtype, *each, offset) for x, *each in zip(feeds, shapes, strides, strict=True)])
    assert counts["hits"] > SEEDS


def encoder():
    nodes = [
        node("Shape", ["ids"], ["shape"]),
        node("Gather", ["shape", "one"], ["length"]),
        node("Range", ["zero", "length", "one"], ["positions"]),
        node("Mod", ["positions", "count"], ["wrapped"]),
        node("Gather", ["words", "ids"], ["word"]),
        node("Gather", ["words", "wrapped"], ["place"]),
        node("Add", ["word", "place"], ["sum"]),
        node("LayerNormalization", ["sum", "scale"], ["x"]),
        node("MatMul", ["x", "w"], ["q"]),
        node("Transpose", ["x"], ["k"], perm=[0, 2, 1]),
        node("MatMul", ["q", "k"], ["scores"]),
        node("Softmax", ["scores"], ["p"]),
        node("MatMul", ["p", "x"], ["mixed"]),
        node("Cast", ["length"], ["real"], to=1),
        node("Div", ["mixed", "real"], ["y"]),
    ]
    weights = {"zero": 0, "one": 1, "count": 11, "words": floats(11, 32), "scale": floats(32), "w": floats(32, 32) / 8}
    return nodes, weights, lambda n: {"ids": np.arange(2 * min(n, 200 + n % 7)).reshape(2, -1) % 11}


def vocoder():
    nodes = [
        node("Conv", ["x", "w"], ["wide"], pads=[1, 1]),
        node("Conv", ["wide", "depthwise"], ["filtered"], pads=[2, 2], dilations=[2], group=8),
        node("Slice", ["filtered", "start", "end", "axis", "back"], ["reversed"]),
        node("ConvTranspose", ["reversed", "up"], ["y"], strides=[2]),
    ]
    weights = {"w": floats(8, 2, 3), "depthwise": floats(8, 1, 3), "up": floats(8, 3, 4)}
    weights |= {"start": [-1], "end": [-(2**63)], "axis": [2], "back": [-1]}
    return nodes, weights, lambda n: {"x": floats(1, 2, max(n, 1))}


def decoder():
    def feeds(n):
        arrays, lengths = step(1, n, [n + 1, n + 1])
        return arrays | {name: np.asarray(x) for name, x in lengths.items()}

    return [grouped_query(["cos", "sin"], do_rotary=1)], tables(4, max(SIZES) + 1), feeds


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("model", [encoder, vocoder, decoder])
def test_models(model, counts):
    nodes, weights, feeds = model()
    proto = model_of(nodes, feeds(4), weights)
    native, oracle = session(proto, threads=2), session(proto, native=False)
    for size in SIZES:
        assert_same(native.run(None, feeds(size)), oracle.run(None, feeds(size)), 1e-3, 1e-3)
    assert counts["hits"] >= 8


@pytest.mark.parametrize("model", [encoder, vocoder, decoder])
def test_new_lengths_soon_need_no_trace(model, counts):
    nodes, weights, feeds = model()
    native = session(model_of(nodes, feeds(4), weights), threads=1)
    for size in range(20, 30):
        traces = counts["traces"]
        native.run(None, feeds(size))
        assert size < 25 or counts["traces"] == traces


def test_threads_share_templates(counts):
    nodes, weights, feeds = encoder()
    proto = model_of(nodes, feeds(4), weights)
    native, oracle = session(proto, threads=1), session(proto, native=False)
    with ThreadPoolExecutor(4) as pool:
        for size, results in enumerate(pool.map(lambda n: native.run(None, feeds(n)), range(2, 40)), 2):
            assert_same(results, oracle.run(None, feeds(size)), 1e-3, 1e-3)
    assert counts["hits"]


def test_a_refusal_names_the_present_size(counts):
    def feeds(size, index):
        return {"x": floats(size), "at": np.array([index, 0])}

    native = session(model_of([node("Gather", ["x", "at"], ["y"])], feeds(1, 0)))
    for size in range(5, 9):
        native.run(None, feeds(size, 0))
    with pytest.raises(errors.InvalidArgument, match=r"index 12 is out of bounds \[-12, 11\]"):
        native.run(None, feeds(12, 12))
    assert counts["hits"] == 2


@pytest.mark.usefixtures("uncompiled")
def test_the_limit_on_tensors_holds(counts):
    fragment = fragments_of(lambda xp, x: [x[:, None] * x], 1)
    with limits.tensors_limited_to(4 * 20 * 20):
        for size in range(16, 21):
            fragment(vector(size))
        with pytest.raises(errors.Fail, match="limit is 1,600"):
            fragment(vector(21))
    with limits.tensors_limited_to(100), pytest.raises(errors.Fail, match="limit is 100"):
        fragment(vector(15))
    assert counts["hits"] == 2


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("count", [lambda n: len(range(n)), lru_cache(lambda n: n), lambda n: int(str(n))])
def test_a_group_that_needs_its_very_size_gives_up_on_templates(count, counts):
    fragment = fragments_of(lambda xp, x: [x * count(x.shape[0])], 1)
    for size in range(10, 50):
        fragment(vector(size))
    assert not counts["hits"] and counts["traces"] <= 40 + templates._FREE_ATTEMPTS


def test_symbols_compute_as_numbers_do():
    def formula(a, b):
        numbers = [a + b, 3 - a, a * b // 2, a % 3, -b, abs(b), a << 2, a.bit_length(), a / 4, divmod(a, b), a * 0 + b]
        return deepcopy(numbers), max(a, b), isinstance(a, int), bool(a - 7)

    with symbolic_trace() as listing:
        a, b = (Symbol(listing, listing.assign(name), hint) for name, hint in (("a", 9), ("b", -2)))
        function = listing.function("ab", templates.expression_of(listing, formula(a, b)))
    assert function(40, 3) == formula(40, 3)
    assert function(1, 3) is None and function(7, 3) is None
    with pytest.raises(RuntimeError, match="outlived"):
        a * 5
