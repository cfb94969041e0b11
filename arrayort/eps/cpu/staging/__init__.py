"""The staging layer: Python that runs once and leaves LLVM IR, then machine code."""
