"""Writes a model in fewer bits, within a budget for its error. `budget.quantize` is the way in."""
