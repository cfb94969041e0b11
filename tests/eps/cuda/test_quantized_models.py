"""The forms that `quantize` writes run wholly on the CUDA provider."""

import pytest

from arrayort import quantize
from tests.eps.cuda.sessions import left_to_cpu, on_gpu
from tests.quantizer.models import convolutions, error, images, perceptron, rows, tied, tokens


@pytest.mark.parametrize(
    ("model", "feeds", "method"),
    [
        (tied, tokens, "int8"),
        (convolutions, images, "int8"),
        (perceptron, rows, "int4-weights"),
        (tied, tokens, "float16"),
    ],
)
def test_the_error_is_as_on_the_cpu(model, feeds, method, tmp_path, cupy):
    report = quantize(model(), feeds(2), tmp_path / "small.onnx", max_error=0.5, method=method)
    ours = on_gpu(report.path, use_tf32=0)
    assert not left_to_cpu(ours)
    assert error(model(), ours, feeds(1, first=1)) == pytest.approx(report.error, rel=0.05)
