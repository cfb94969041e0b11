"""Compiles operator definitions by running them on lazy arrays. It knows no device: see docs/architecture.md."""
