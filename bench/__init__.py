"""Benchmarks. `python -m bench` measures arrayort against its targets, beside ONNX Runtime and OpenVINO."""
