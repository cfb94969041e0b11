"""Runs the cases on one provider, and tells its own results from the CPU's."""

import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing

from onnx import ModelProto, TensorProto, helper

from arrayort.api.options import SessionOptions
from arrayort.api.session import InferenceSession
from arrayort.array.dtypes import FLOAT16, FLOAT32, FLOAT64, to_onnx
from arrayort.array.protocol import DType
from arrayort.comparison.contestants import Contestant, Named
from arrayort.conformance.cases import Case, Example, backend_cases
from arrayort.conformance.report import Conformance, Outcome, Verdict
from arrayort.errors import Fail, InvalidArgument, message_of

_REFERENCE = Contestant.named("numpy")
_WIDER: dict[DType, DType] = {FLOAT16: FLOAT32, FLOAT32: FLOAT64}


def check_conformance(
    provider: Named, *, match: str = "", progress: Callable[[int, int], object] | None = None
) -> Conformance:
    """Runs onnx's backend cases on the provider. The result is true if none was wrong and none crashed.

    `match` is a regular expression, which keeps the cases that have it in their name or operator. `progress` gets the
    number of cases done, and of all. A provider that is missing, or cannot be created, raises Fail.
    """
    contestant = Contestant.named(provider)
    if contestant.is_peer:
        raise InvalidArgument(f"{contestant.label} is no provider; to check it as one, name `ort`")
    if reason := contestant.unavailable_reason():
        raise Fail(f"{contestant.label} is unavailable: {reason}")
    _opened(contestant, _empty_model()).close()  # Bad options are the caller's error, and not a crash in each case.
    cases, verdicts = _matching(match), []
    with warnings.catch_warnings(action="ignore"):  # Each says what a verdict's reason says too.
        for case in cases:
            verdicts.append(judged(case, contestant))
            if progress is not None:
                progress(len(verdicts), len(cases))
    return Conformance(contestant.label, tuple(verdicts))


def judged(case: Case, contestant: Contestant) -> Verdict:
    outcome, reason = _tried(case, contestant)
    if outcome is Outcome.WRONG and _is_more_exact(case, contestant):
        outcome, reason = Outcome.SKIPPED, "the case expects its own rounding errors, and the provider is more exact"
    elif outcome is Outcome.WRONG and case.dispute:
        outcome, reason = Outcome.SKIPPED, case.dispute
    elif outcome in (Outcome.WRONG, Outcome.CRASHED) and contestant.identity != _REFERENCE.identity:
        # This machine may lack a package, or have a release of onnx in which the case is wrong.
        reference, fault = _tried(case, _REFERENCE)
        if reference is outcome and not case.dispute:
            outcome, reason = Outcome.SKIPPED, f"NumPy fails it too: {fault}"
    return Verdict(case.name, case.operator, outcome, reason)


def _matching(pattern: str) -> Sequence[Case]:
    try:
        search = re.compile(pattern, re.IGNORECASE).search
    except re.error as error:
        raise InvalidArgument(f"{pattern!r} is not a regular expression: {error}") from None
    if not (cases := [case for case in backend_cases() if search(case.name) or search(case.operator)]):
        raise InvalidArgument(f"no case has {pattern!r} in its name or operator")
    return cases


def _opened(contestant: Contestant, model: ModelProto) -> InferenceSession:
    session = contestant.open(model, SessionOptions())
    assert isinstance(session, InferenceSession)
    return session


def _empty_model() -> ModelProto:
    port = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    return helper.make_model(
        helper.make_graph([], "empty", [port], [port]), opset_imports=[helper.make_opsetid("", 17)]
    )


def _tried(case: Case, contestant: Contestant) -> tuple[Outcome, str]:
    """A case of which the provider takes only a part is run too: it can be wrong, but it cannot pass."""
    name = contestant.request.name
    try:
        with closing(_opened(contestant, case.model)) as session:
            own = [a for a in session._assignments if not a.is_added]
            left = [a for a in own if a.provider != name]
            if len(left) < len(own):
                for feeds, expected in case.examples:
                    if mismatch := case.mismatch(session.run(None, feeds), expected):
                        return Outcome.WRONG, mismatch
    except Exception as error:
        return Outcome.CRASHED, f"{type(error).__name__}: {message_of(error)}"
    if not own:
        return Outcome.SKIPPED, "the optimiser leaves no node to run"
    if declined := [a for a in left if not a.is_shape_arithmetic] or (left if len(left) == len(own) else []):
        return Outcome.DECLINED, f"{declined[0].op_type}: {declined[0].declined.get(name, 'it was not claimed')}"
    return Outcome.PASSED, ""


def _is_more_exact(case: Case, contestant: Contestant) -> bool:
    """Whether the provider gives, at the case's own tolerance, what NumPy computes in the next wider float type."""
    wide = ModelProto.FromString(case.model.SerializeToString())
    ports = [info.type.tensor_type for info in (*wide.graph.input, *wide.graph.output)]
    narrow = next((dtype for dtype in _WIDER if any(port.elem_type == to_onnx(dtype) for port in ports)), None)
    if narrow is None or len(wide.graph.node) > 1:
        return False
    for port in ports:
        if port.elem_type == to_onnx(narrow):
            port.elem_type = to_onnx(_WIDER[narrow])
    examples = []
    try:
        with closing(_opened(_REFERENCE, wide)) as session:
            for feeds, expected in case.examples:
                widened = {name: x.astype(_WIDER[narrow]) if x.dtype == narrow else x for name, x in feeds.items()}
                results = zip(session.run(None, widened), expected, strict=True)
                examples.append(Example(feeds, [y.astype(like.dtype) for y, like in results]))
    except Exception:  # The operator has no wider form, or a value is no tensor.
        return False
    return _tried(case._replace(examples=examples), contestant)[0] is Outcome.PASSED
