"""The array-module protocol over CuPy."""

from arrayort.eps import NumPyModule


class CuPyModule(NumPyModule):
    pass
