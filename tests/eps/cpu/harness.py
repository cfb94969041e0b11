"""Compares native kernels with the operators' one definitions, on every kind of awkward input."""

import numpy as np

from tests.eps.cpu.guards import fenced, guarded_buffers
from tests.support import assert_same, build, session


def every_other(x):
    wide = np.full([2 * size for size in x.shape], 77).astype(x.dtype)
    view = wide[(..., *[slice(None, None, 2)] * x.ndim)]
    view[...] = x
    return view


def backwards(x):
    return np.flip(np.flip(x).copy()) if x.ndim else x


def fortran(x):
    return x.T.copy().T


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 2 else x


def repeated(x):
    """Other values than x's: its first slice along the last axis, broadcast."""
    return np.broadcast_to(x[..., :1], x.shape) if x.ndim else x


def with_specials(*specials):
    def spoil(x):
        if x.dtype != np.float32 or not x.size:
            return x
        x = x.copy()
        x.flat[np.random.default_rng(x.size).integers(x.size, size=len(specials))] = specials
        return x

    return spoil


VARIANTS = (
    np.asarray,
    every_other,
    backwards,
    fortran,
    channels_last,
    repeated,
    with_specials(np.nan),
    with_specials(np.inf),
    with_specials(-np.inf),
    with_specials(np.nan, np.inf, -np.inf),
)


def kernels_of(native):
    return {assignment.kernel for assignment in native._assignments if not assignment.is_added}


def model_of(nodes, feeds, weights=None, **options):
    """As `build`, with the other domains that the nodes use."""
    model = build(nodes, feeds, weights, **options)
    for each in {node.domain: node for node in nodes if node.domain}.values():
        version = {"TreeEnsemble": 5}.get(each.op_type, 3 if each.domain == "ai.onnx.ml" else 1)
        model.opset_import.add(domain=each.domain, version=version)
    return model


def assert_native_matches(nodes, feeds, weights=None, *, kernel=None, opset=20, outputs=None, rtol=1e-4, atol=1e-4):
    """The nodes compile, and agree with their definitions on all variants of the feeds. One reaches `kernel`."""
    model = model_of(nodes, feeds, weights, opset=opset, outputs=outputs)
    native, oracle, kernels = session(model), session(model, native=False, optimize=False), set()
    for variant in VARIANTS:
        varied = {name: fenced(variant(x)) for name, x in feeds.items()}
        assert_same(results := native.run(None, varied), oracle.run(None, varied), rtol, atol)
        kernels |= kernels_of(native)
    assert "numpy" not in kernels
    assert kernel is None or not results[0].size or f"native {kernel}" in kernels, kernels
    with guarded_buffers(at_end=True):
        assert_same(session(model).run(None, feeds), oracle.run(None, feeds), rtol, atol)
    return native
