"""The models that the fuzzer mutates.

As a pytest plugin, this module saves the small models that other tests run, with their feeds:
`ARRAYORT_CORPUS=folder pytest -p tests.product.fuzzing.corpus tests/ops/contrib tests/ops/ml`.
"""

import os
import pickle
import zlib
from pathlib import Path

import numpy as np
import onnx

import arrayort
from tests.ops.flow_models import TRUE, parsed
from tests.ops.generated import mathematics, movement, windows  # noqa: F401  They fill GENERATORS.
from tests.ops.generated.draws import GENERATORS, VERSIONS, Draw, dtype_of, tensor_types
from tests.optimize.terms import model_of
from tests.product.test_random_graphs import RandomGraph
from tests.support import floats

_SCHEMAS = [schema for schema in VERSIONS if schema.name in GENERATORS]
_LARGEST_SAVED = 50_000
FLOW = """(float[n, 2] x, bool c) => (float[] y, float[] z) <int64 m = {3}, int64 at = {-1}> {
    last, rows = Loop(m, c, x) <body = step (int64 i, bool go, float[] a) => (bool again, float[] b, float[] row) {
        again = Identity(go)
        b = If(go) <
            then_branch = yes () => (float[] p) { p = local.Leaky <slope = 0.5> (a) },
            else_branch = no () => (float[] q) { q = Add(a, x) }
        >
        row = Softmax(b)
    }>
    y, sums = Scan(last, rows) <num_scan_inputs = 1, body = add (float[] s, float[] r) => (float[] t, float[] u) {
        t = Add(s, r)
        u = ReduceSum(t)
    }>
    parts = SplitToSequence(rows)
    negated = SequenceMap(parts) <body = negate (float[] e) => (float[] f) { f = Neg(e) }>
    z = SequenceAt(negated, at)
}
<domain: "local", opset_import: ["": 21]>
Leaky <slope> (v) => (w) { w = LeakyRelu <alpha: float = @slope> (v) }
"""


def drawn(random, saved=()):
    """A valid model and its feeds: one operator, a random network, control flow, or one of the `saved` files."""
    kind, seed = random.random(), random.getrandbits(32)
    if saved and kind < 0.5:
        encoded, feeds = pickle.loads(random.choice(saved).read_bytes())
        return onnx.load_from_string(encoded), feeds
    if kind > 0.94:
        return parsed(FLOW), {"x": floats(3, 2), "c": TRUE}
    if kind > 0.9:
        return model_of(*RandomGraph(seed).outputs, opset=20)
    d = Draw(random.choice(_SCHEMAS), seed)
    for name, allowed in tensor_types(d.schema).items():
        d.dtypes[name] = dtype_of("tensor(float)" if "tensor(float)" in allowed and d.flag() else d.choice(allowed))
    return d.model(GENERATORS[d.schema.name](d), constants=d.flag())


def pytest_configure():
    folder, session = Path(os.environ["ARRAYORT_CORPUS"]), arrayort.InferenceSession
    folder.mkdir(exist_ok=True)
    create, run = session.__init__, session.run

    def creating(self, model, *arguments, **keywords):
        self.encoded = model.SerializeToString() if isinstance(model, onnx.ModelProto) else None
        create(self, model, *arguments, **keywords)

    def running(self, names, feeds, *arguments):
        results = run(self, names, feeds, *arguments)
        if self.encoded and all(type(x) in (np.ndarray, list, dict) for x in feeds.values()):
            case = pickle.dumps((self.encoded, feeds))
            if len(case) < _LARGEST_SAVED:
                (folder / f"{zlib.crc32(self.encoded):08x}.pickle").write_bytes(case)
        return results

    session.__init__, session.run = creating, running
