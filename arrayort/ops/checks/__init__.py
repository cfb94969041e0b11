"""Validation and shape rules in plain Python, shared by operator definitions and tuned kernels."""

from arrayort.array.checks import Shape as Shape
