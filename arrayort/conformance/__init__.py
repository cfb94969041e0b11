"""The kit that runs onnx's backend cases on one provider: see docs/providers.md."""
