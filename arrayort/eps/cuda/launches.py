"""A recording's launches, with every argument ready for the driver and for cuBLAS."""

from collections.abc import Sequence
from itertools import count, repeat
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.recording import Recording
from arrayort.eps.cuda.blas import PRODUCT_WORDS
from arrayort.eps.cuda.faults import REPLAYS_APART
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.programs import CUBLAS
from arrayort.eps.cuda.recorder import PROGRAM, SITE

_HEADER = np.arange(SITE)[:, None]
_PRODUCT = SITE + 1 + np.array(PRODUCT_WORDS)
_serials = count(1)


class Launches:
    """The kernels read their parameters from a copy of the table, in which `point_at` completes the pointers."""

    def __init__(self, recording: Recording, offsets: Array, gpu: Gpu) -> None:
        """`offsets` has each pointer's distance from its base."""
        starts, self._gpu, self.serial = recording.starts, gpu, next(_serials)
        words = self._words = recording.table.copy()
        words[starts + SITE] = starts + self.serial * REPLAYS_APART
        self._pointers, self._offsets, self._base_numbers = recording.pointers + 1, offsets, words[recording.pointers]
        self._product_words = starts[words[starts] == CUBLAS, None] + _PRODUCT
        # The driver takes the address of a list with the address of each parameter.
        self._parameters = (starts + SITE) * 8 + words.ctypes.data
        self._headers = words[starts + _HEADER].tolist()
        self._bases: Sequence[int] = ()
        self._products: list[list[int]] = []
        self._ready = self.on(gpu.memory.stream)

    def on(self, stream: Any) -> list[tuple[int, ...]]:
        """The arguments of each kernel's launch. A function of 0 stands for a product."""
        programs, blocks, widths, heights = self._headers
        functions, ones, zeros = map(self._gpu.functions.__getitem__, programs), repeat(1), repeat(0)
        grids, parameters = (blocks, ones, ones, widths, heights, ones), count(self._parameters.ctypes.data, 8)
        return list(zip(functions, *grids, zeros, repeat(stream.ptr), parameters, zeros, strict=False))

    def point_at(self, bases: Sequence[int]) -> None:
        if bases != self._bases:
            self._words[self._pointers] = np.array(bases)[self._base_numbers] + self._offsets
            self._bases, self._products = bases, self._words[self._product_words].tolist()

    def run(self, ready: Sequence[tuple[int, ...]] | None = None, first_product: int = 0) -> None:
        """All the launches, unless some that `on` gave are `ready`. Their stream must be the current one."""
        launch, products = self._gpu.cupy.cuda.driver.launchKernel, iter(self._products[first_product:])
        multiply = self._gpu.blas.multiplier() if self._products else None
        for arguments in self._ready if ready is None else ready:
            if arguments[0]:
                launch(*arguments)
            else:
                multiply(next(products))  # type: ignore[misc]

    def run_part(self, start: int, stop: int) -> None:
        self.run(self._ready[start:stop], self._headers[PROGRAM][:start].count(CUBLAS))
