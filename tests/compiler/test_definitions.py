"""Each definition that has a generator, compiled, against itself on NumPy: on odd memory, NaN and guard pages."""

import numpy as np
import pytest

from arrayort.eps.cpu.staging.target import runnable
from arrayort.errors import ERRORS
from tests.eps.cpu.guards import fenced, guarded_buffers
from tests.eps.cpu.harness import backwards, every_other, with_specials
from tests.ops.generated.draws import GENERATORS, Draw, dtype_of, label, tensor_types
from tests.ops.test_versions import NEWEST
from tests.support import assert_same, session


def emptied(x):
    return x[:0] if x.ndim and x.dtype == np.float32 else x


@pytest.mark.parametrize("schema", NEWEST, ids=label)
@pytest.mark.parametrize("target", runnable())
def test_compiled_as_on_numpy(schema, target, monkeypatch):
    monkeypatch.setenv("ARRAYORT_CPU", target)
    d = Draw(schema, list(runnable()).index(target))
    d.dtypes = {
        name: dtype_of(next((t for t in ("tensor(float)", "tensor(int64)") if t in allowed), allowed[0]))
        for name, allowed in tensor_types(schema).items()
    }
    model, feeds = d.model(GENERATORS[schema.name](d), constants=False)
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    native, oracle = session(model), session(model, native=False, optimize=False)
    with guarded_buffers(at_end=True):
        assert_same(session(model).run(None, feeds), oracle.run(None, feeds), 1e-4, 1e-4)
    first, is_defined_for_nan = next(iter(feeds), None), schema.name not in ("Cast", "CastLike")
    spoilt = {first: with_specials(np.nan)(feeds[first])} if feeds and is_defined_for_nan else {}
    for varied in (
        {name: fenced(backwards(every_other(x))) for name, x in (feeds | spoilt).items()},
        {name: emptied(x) for name, x in feeds.items()},
    ):
        try:
            expected = oracle.run(None, varied)
        except ERRORS as error:
            with pytest.raises(type(error)):
                native.run(None, varied)
        else:
            assert_same(native.run(None, varied), expected, 1e-4, 1e-4)
