"""The kernels that are generated for the compiler's primitives. Each takes any formula, on any strides."""
