"""Every version of every operator, on random nodes."""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from arrayort.graph.load import load_model
from arrayort.ops import registry
from tests.ops.generated import mathematics, movement, windows  # noqa: F401  They fill GENERATORS.
from tests.ops.generated.draws import GENERATORS, VERSIONS, Draw, as_dtype, dtype_of, label, tensor_types
from tests.support import assert_same, onnxruntime, peer, session

GENERATED = [schema for schema in VERSIONS if schema.name in GENERATORS]
NEWEST = {schema.name: schema for schema in GENERATED}.values()
PEER, PEER_OPSET = onnxruntime.capi._pybind_state, 28
PEER_FAULTS = {
    **{(name, "T"): ["double"] for name in ("GRU", "LSTM")},  # Registered, but refused at run time.
    ("Gather", "T"): ["string"],  # Only the first string of each slice is copied.
    ("Pad", "Tind"): ["int32"],  # Refused at load where it is constant.
    ("ReduceLogSumExp", "T"): ["int32", "int64"],  # Each exponential is truncated.
}


@cache
def peer_kernels():
    kernels = defaultdict(list)
    for kernel in PEER.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            kernels[kernel.op_name].append(kernel)
    return kernels


def peer_types(schema):
    """For each of ONNX Runtime's kernels, the types of each parameter that its Python API can also pass."""
    found = []
    for kernel in peer_kernels()[schema.name]:
        first, last = kernel.version_range
        if first == schema.since_version or first < schema.since_version <= last <= PEER_OPSET:
            types = {
                name: [
                    t
                    for t in allowed
                    if t in kernel.type_constraints.get(name, allowed) and is_comparable(schema, name, t)
                ]
                for name, allowed in tensor_types(schema).items()
            }
            found += [types] if all(types.values()) else []
    return found


def is_comparable(schema, parameter, type_string):
    if type_string[len("tensor(") : -1] in PEER_FAULTS.get((schema.name, parameter), ()):
        return False
    return dtype_of(type_string).isbuiltin == 1 and "complex" not in type_string


def assert_inferred(model, results):
    """What is claimed at load is true of the results."""
    for value, result in zip(load_model(model).graph.outputs.values(), results, strict=True):
        assert value.dtype == result.dtype
        if value.shape is not None:
            sizes = zip(value.shape, result.shape, strict=True)
            assert all(claimed == size for claimed, size in sizes if isinstance(claimed, int))


@pytest.mark.parametrize("schema", VERSIONS, ids=label)
def test_version_is_defined_with_all_its_attributes(schema):
    definition = registry.find("", schema.name, schema.since_version)
    if definition is None:
        assert schema.name == "Constant" or schema.has_function or schema.has_context_dependent_function
    else:
        assert not definition.unknown_attributes(schema.attributes)


@pytest.mark.parametrize("schema", [schema for schema in GENERATED if peer_types(schema)], ids=label)
def test_matches_onnx_runtime(schema, seeds):
    compared = 0
    for seed in range(10 * len(seeds)):
        d = Draw(schema, seed)
        d.dtypes = {name: dtype_of(d.choice(types)) for name, types in d.choice(peer_types(schema)).items()}
        model, feeds = d.model(GENERATORS[schema.name](d), constants=d.flag())
        try:
            expected = peer(model).run(None, feeds)
        except PEER.NotImplemented:  # For this combination of types or attributes.
            continue
        tolerance = 1e-2 if np.float16 in d.dtypes.values() else 1e-4
        try:
            assert_inferred(model, expected)
            for ours in session(model, native=False, optimize=False), session(model):
                assert_same(ours.run(None, feeds), expected, rtol=tolerance, atol=tolerance / 4)
        except Exception as error:
            error.add_note(f"seed {seed}: {model.graph.node[0]} {feeds}")
            raise
        if (compared := compared + 1) == len(seeds):
            break
    assert compared


@pytest.mark.parametrize("schema", NEWEST, ids=label)
def test_every_type_of_the_schema_runs(schema):
    """ONNX Runtime lacks most of these. Results have the inferred type, and values that only move stay as they are."""
    types = tensor_types(schema)
    usual = {name: "tensor(float)" if "tensor(float)" in allowed else allowed[0] for name, allowed in types.items()}
    for seed, (name, allowed) in enumerate((key, t) for key in types for t in types[key]):
        results = []
        for chosen in usual | {name: allowed}, usual:
            d = Draw(schema, seed)
            d.dtypes = {parameter: dtype_of(t) for parameter, t in chosen.items()}
            generated = GENERATORS[schema.name](d)
            generated.named.pop("reduction", None)
            model, feeds = d.model(generated, constants=False)
            results.append(session(model).run(None, feeds))
            assert_inferred(model, results[-1])
        if GENERATORS[schema.name].__module__ == movement.__name__ and schema.name not in movement.COMPUTING:
            for actual, wide in zip(*results, strict=True):
                if name == schema.outputs[0].type_str:
                    assert_same([actual], [as_dtype(wide, actual.dtype)], rtol=0, atol=0)
