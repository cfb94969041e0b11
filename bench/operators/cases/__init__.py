"""The cases, by family. Each module lists its own as `CASES`."""
