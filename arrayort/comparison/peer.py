"""ONNX Runtime as a contestant. No other module of the package imports it."""

import os
from collections.abc import Mapping
from typing import Any

from onnx import ModelProto

from arrayort.api.options import SessionOptions
from arrayort.api.session import InferenceSession
from arrayort.errors import blaming
from arrayort.graph.source import ModelSource

_FATAL_ONLY = 4  # Its errors reach the report as exceptions.


def _module() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def peer_unavailable_reason() -> str | None:
    try:
        is_alias = issubclass(_module().InferenceSession, InferenceSession)
    except ImportError as error:
        return f"it cannot be imported ({error}): pip install onnxruntime"
    return "install_as_onnxruntime() has put arrayort in its place" if is_alias else None


class PeerSession:
    """On its CPU provider. Of `options` it gets the threads and the level of optimisation."""

    def __init__(self, model: ModelSource, options: SessionOptions) -> None:
        peer = _module()
        theirs = peer.SessionOptions()
        theirs.log_severity_level, theirs.intra_op_num_threads = _FATAL_ONLY, options.intra_op_num_threads
        theirs.graph_optimization_level = getattr(peer.GraphOptimizationLevel, options.graph_optimization_level.name)
        with blaming("onnxruntime cannot load the model"):
            source = model.SerializeToString() if isinstance(model, ModelProto) else model
            self._session = peer.InferenceSession(source, theirs, ["CPUExecutionProvider"])

    def run(self, output_names: None, feeds: Mapping[str, Any]) -> list[Any]:
        with blaming("onnxruntime"):
            return self._session.run(output_names, feeds)

    def get_outputs(self) -> list[Any]:
        return self._session.get_outputs()

    def close(self) -> None:
        del self._session
