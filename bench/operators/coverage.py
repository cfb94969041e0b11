"""Which of ONNX Runtime's operators the cases cover."""

import os

from arrayort.graph.functions import has_function
from arrayort.graph.operators import NEWEST_OPSET
from arrayort.ops import registry
from bench.operators import CASES
from bench.operators.case import MICROSOFT, ML

Operators = set[tuple[str, str]]  # Domains and names.
# ONNX Runtime runs this only with its past and present bound to one buffer, and a case is a plain run.
_NEED_A_BINDING = {(MICROSOFT, "SparseAttention")}


def of_onnxruntime() -> Operators:
    """Those with a kernel in its CPU provider."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    kernels = (kernel for kernel in get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider")
    return {(kernel.domain, kernel.op_name) for kernel in kernels if kernel.domain in ("", ML, MICROSOFT)}


def lacking() -> Operators:
    """Those that arrayort cannot run."""
    return {each for each in of_onnxruntime() - set(registry.registered()) if not has_function(*each, NEWEST_OPSET)}


def without_case() -> Operators:
    """Those that both can run, and that the benchmark misses."""
    return of_onnxruntime() - lacking() - _NEED_A_BINDING - {(case.domain, case.op_type) for case in CASES}
