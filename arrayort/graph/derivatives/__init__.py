"""Derivative rules: from the gradient at a node's output to the gradient at one of its inputs."""

from arrayort.graph.derivatives import layers, movement, pointwise, reductions
from arrayort.graph.derivatives.rules import Step, pull_back

__all__ = ["Step", "layers", "movement", "pointwise", "pull_back", "reductions"]
