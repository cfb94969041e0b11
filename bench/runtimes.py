"""Opens a model in arrayort or in a peer. Every session has ONNX Runtime's `run`."""

import os
import sys
from pathlib import Path
from typing import Any

from bench.models import Feeds

# The CPU provider's options for each way to run arrayort.
VARIANTS = {"arrayort": {}, "numpy": {"native": "0"}, "bfloat16": {"precision": "bfloat16"}}
PEERS = ("onnxruntime", "openvino")
TORCH_PROVIDER, EAGER = "torch", "torch eager"


class OpenVinoSession:
    def __init__(self, model: Path | bytes, threads: int) -> None:
        # OpenVINO runs without its model converter, which reports to its makers as it is imported.
        sys.modules.update(dict.fromkeys(("openvino.tools.ovc", "openvino_telemetry")))  # type: ignore[arg-type]
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        self._request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def run(self, names: None, feeds: Feeds) -> list[Any]:
        return list(self._request.infer(feeds, share_inputs=True).values())


class EagerSession:
    """A model of transformers, by its name on the hub."""

    def __init__(self, repository: str) -> None:
        import torch
        import transformers

        (architecture,) = transformers.AutoConfig.from_pretrained(repository).architectures
        self._torch, self._model = torch, getattr(transformers, architecture).from_pretrained(repository).eval()

    def run(self, names: None, feeds: Feeds) -> list[Any]:
        with self._torch.inference_mode():
            return [self._model(**{name: self._torch.from_numpy(x) for name, x in feeds.items()})[0].numpy()]


def open_session(runtime: str, model: Path | bytes, threads: int = 0, *, exact_sums: bool = False) -> Any:
    """0 threads leaves their number to the runtime. ONNX Runtime's int8 sums saturate without VNNI, unless exact."""
    if runtime == "openvino":
        return OpenVinoSession(model, threads)
    if runtime == EAGER:
        assert isinstance(model, Path)
        return EagerSession(model.as_posix())
    if runtime == "onnxruntime":
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime as library
    else:
        import arrayort as library
    options = library.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3  # Warnings would be timed.
    if exact_sums:
        options.add_session_config_entry("session.x64quantprecision", "1")
    provider = "TorchExecutionProvider" if runtime == TORCH_PROVIDER else "CPUExecutionProvider"
    session = library.InferenceSession(model, options, [(provider, VARIANTS.get(runtime, {}))])
    if provider not in session.get_providers():  # Else the CPU provider would be timed in its place.
        raise RuntimeError(f'{provider} is not available: pip install ".[bench]"')
    return session
