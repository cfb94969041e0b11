"""The operators of ONNX Runtime's com.microsoft domain. The registry imports them when it first lacks an operator."""
