"""The node cases and simple models that ship with onnx, and how their results are judged."""

import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper

from arrayort.array.dtypes import BFLOAT16

_BFLOAT16_RTOL = 2**-6  # The least in onnx's own runner, since bfloat16's spacing is wider than the cases' tolerance.
# Cases that a right provider may miss, with the reason.
_DISPUTED = {
    "test_bernoulli|test_training_dropout(?!_zero_ratio)": "it expects the draws of one particular generator",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True$": (
        "it counts the taps that ceil_mode puts beyond the pads, which ONNX Runtime and PyTorch do not"
    ),
    "test_attention_4d_causal_fp16_expanded$": "it rounds each step within its Softmax to float16",
}


class Example(NamedTuple):
    feeds: dict[str, Any]
    expected: list[Any]


class Case(NamedTuple):
    name: str
    operator: str  # What the case is about. A case of a function's body has "(expanded)" after the name.
    model: ModelProto
    examples: list[Example]
    rtol: float
    atol: float

    @property
    def dispute(self) -> str | None:
        return next((reason for pattern, reason in _DISPUTED.items() if re.match(pattern, self.name)), None)

    def mismatch(self, actual: Any, expected: Any, label: str = "output") -> str | None:
        """What is wrong with a result, if anything, at the case's own tolerance."""
        if type(actual) is not type(expected):
            return f"{label} is {type(actual).__name__}, not {type(expected).__name__}"
        if isinstance(expected, list):
            if len(actual) != len(expected):
                return f"{label} has {len(actual)} items, not {len(expected)}"
            pairs = enumerate(zip(actual, expected, strict=True))
            return next(filter(None, (self.mismatch(*pair, f"{label} {at}") for at, pair in pairs)), None)
        if expected is None:
            return None
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{label} is {actual.dtype} {list(actual.shape)}, not {expected.dtype} {list(expected.shape)}"
        if "float" in expected.dtype.name or expected.dtype.kind == "c":
            wide = np.complex128 if expected.dtype.kind == "c" else np.float64
            rtol = max(self.rtol, _BFLOAT16_RTOL) if expected.dtype == BFLOAT16 else self.rtol
            with np.errstate(all="ignore"):
                is_right = np.isclose(actual.astype(wide), expected.astype(wide), rtol, self.atol, equal_nan=True)
        else:
            is_right = np.asarray(actual == expected)
        if is_right.all():
            return None
        first = tuple(map(int, np.unravel_index(np.argmin(is_right), expected.shape)))
        count = f"{np.size(is_right) - np.count_nonzero(is_right)} of {expected.size}"
        return f"{label} differs in {count} elements; at {list(first)} it is {actual[first]}, not {expected[first]}"


@cache
def backend_cases() -> tuple[Case, ...]:
    from onnx.backend.test.loader import load_model_tests  # It takes seconds to make the cases.

    with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero on purpose.
        found = [*load_model_tests(kind="node"), *load_model_tests(kind="simple")]
    models = {each.name: each.model or onnx.load(Path(each.model_dir or "", "model.onnx")) for each in found}
    return tuple(
        Case(each.name, _operator(each.name, models), model, _examples(each, model), each.rtol, each.atol)
        for each in sorted(found, key=lambda each: each.name)
        for model in [models[each.name]]
    )


def _operator(name: str, models: dict[str, ModelProto]) -> str:
    stem, expanded, _ = name.partition("_expanded")
    if expanded and stem in models:
        return f"{_operator(stem, models)} (expanded)"
    nodes = models[name].graph.node
    return nodes[0].op_type if len(nodes) == 1 else "(several)"


def _examples(case: Any, model: ModelProto) -> list[Example]:
    weights = {tensor.name for tensor in model.graph.initializer}
    fed = [info for info in model.graph.input if info.name not in weights]
    data_sets = case.data_sets or [
        (_read(folder, "input", fed), _read(folder, "output", model.graph.output))
        for folder in sorted(Path(case.model_dir).glob("test_data_set*"))
    ]
    return [
        Example({info.name: _plain(x) for info, x in zip(fed, inputs, strict=True)}, _plain(list(outputs)))
        for inputs, outputs in data_sets
    ]


def _read(folder: Path, stem: str, infos: Sequence[ValueInfoProto]) -> list[Any]:
    files = [folder / f"{stem}_{position}.pb" for position in range(len(infos))]
    return [
        numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
        if info.type.HasField("sequence_type")
        else onnx.load_tensor(file)
        for file, info in zip(files, infos, strict=True)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if value is None else np.asarray(value)
