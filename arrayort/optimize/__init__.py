"""Rewrites of a graph, before it is partitioned: see docs/optimizer.md."""

from arrayort.optimize.pipeline import optimize

__all__ = ["optimize"]
