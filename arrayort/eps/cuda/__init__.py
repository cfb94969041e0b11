"""The CUDA provider's library."""
