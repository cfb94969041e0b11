"""Compares the CUDA provider's kernels with the operators' one definitions, on every kind of awkward input."""

from functools import partial

import numpy as np
import pytest

import arrayort
from arrayort.array.dtypes import BFLOAT16, FLOAT16, FLOAT32
from arrayort.errors import ERRORS
from tests.eps.cpu.harness import model_of
from tests.eps.cuda.sessions import CUDA
from tests.eps.cuda.stand_in.kernels import build_for
from tests.support import node, session

# A few roundings of each type, on values of about 1.
TOLERANCES = {FLOAT32: 2e-5, FLOAT16: 4e-3, BFLOAT16: 3e-2}
each_float = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
each_layout = pytest.mark.parametrize("nhwc", [False, True], ids=["NCHW", "NHWC"])


def contiguous(cupy, x):
    return cupy.asarray(x.copy())


def misaligned(cupy, x):
    return cupy.asarray(np.concatenate([x.reshape(-1)[:1], x.reshape(-1)]))[1:].reshape(x.shape)


def every_other(cupy, x):
    return cupy.asarray(np.stack([x, np.ones_like(x)], -1))[..., 0]


def backwards(cupy, x):
    return cupy.asarray(np.flip(x).copy())[(slice(None, None, -1),) * x.ndim] if x.ndim else contiguous(cupy, x)


def fortran(cupy, x):
    return cupy.asarray(x.T.copy()).T


def spoiled(x, special):
    x = x.copy()
    if x.dtype in TOLERANCES and x.size:
        x.flat[np.random.default_rng(x.size).integers(x.size)] = special
    return x


def one_node(op_type, *inputs, outputs=1, domain="", **attributes):
    """The nodes and feeds of a model of one node. An input of None is omitted."""
    names = ["" if x is None else f"x{number}" for number, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    return [node(op_type, names, [f"y{number}" for number in range(outputs)], domain=domain, **attributes)], feeds


class Comparison:
    """Two sessions of one model, by default without rewrites. The feeds that `constants` names become weights."""

    def __init__(self, nodes, feeds, *, constants=(), nhwc=False, opset=23, outputs=None, optimize=False):
        self.feeds = {name: x for name, x in feeds.items() if name not in constants}
        model = model_of(nodes, self.feeds, {name: feeds[name] for name in constants}, opset=opset, outputs=outputs)
        self.oracle, options = session(model, native=False, optimize=False, widen=False), arrayort.SessionOptions()
        if not optimize:
            options.graph_optimization_level = arrayort.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        self.cuda = arrayort.InferenceSession(model, options, [(CUDA, {"prefer_nhwc": str(int(nhwc))})])

    @property
    def kernels(self):
        """What runs the nodes, as explanations name it."""
        return {record.kernel.removeprefix("cuda ") for record in self.cuda._assignments}

    def run(self, cupy, feeds, place=contiguous):
        return self.cuda.run(None, {name: place(cupy, x) if x.size else x for name, x in feeds.items()})

    def check(self, cupy, feeds, place=contiguous, tolerance=None):
        with np.errstate(all="ignore"):
            expected = self.oracle.run(None, feeds)
        narrowest = max((TOLERANCES.get(x.dtype, 0) for x in (*feeds.values(), *expected)), default=0)
        bound = narrowest if tolerance is None else tolerance
        for a, e in zip(self.run(cupy, feeds, place), expected, strict=True):
            assert (a.dtype, a.shape) == (e.dtype, e.shape)
            if e.dtype in TOLERANCES:
                np.testing.assert_allclose(a.astype(float), e.astype(float), bound, bound, err_msg=place.__name__)
            else:
                np.testing.assert_array_equal(a, e, err_msg=place.__name__)


def assert_tuned(cupy, nodes, feeds, *, kernel=None, finite=(), tolerance=None, **options):
    """The nodes compile, and one of them to `kernel`. The feeds in `finite` get no NaN or infinity."""
    comparison, places = Comparison(nodes, feeds, **options), (contiguous, misaligned, every_other, backwards, fortran)
    build_for([partial(comparison.run, cupy, comparison.feeds, place) for place in places])
    for place in places:
        comparison.check(cupy, comparison.feeds, place, tolerance)
    for name, x in comparison.feeds.items():
        for special in (np.nan, np.inf, -np.inf) if x.dtype in TOLERANCES and name not in finite else ():
            comparison.check(cupy, {**comparison.feeds, name: spoiled(x, special)}, tolerance=tolerance)
    assert kernel in comparison.kernels if kernel else "cupy" not in comparison.kernels
    return comparison


def assert_same_refusal(nodes, feeds, **options):
    comparison = Comparison(nodes, feeds, **options)
    with pytest.raises(ERRORS) as expected:
        comparison.oracle.run(None, comparison.feeds)
    with pytest.raises(expected.type) as actual:
        comparison.cuda.run(None, comparison.feeds)
    assert str(actual.value) == str(expected.value)
    assert "cupy" not in comparison.kernels
