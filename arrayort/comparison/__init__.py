"""Runs a model on several providers, compares the results, and finds where a difference comes from."""
