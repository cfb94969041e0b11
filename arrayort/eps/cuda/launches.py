"""A recording's launches, with every argument ready for the driver and for cuBLAS."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.recording import Recording
from arrayort.eps.cuda.blas import PRODUCT_WORDS
from arrayort.eps.cuda.faults import REPLAYS_APART
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.programs import CUBLAS
from arrayort.eps.cuda.recorder import SITE

_HEADER = np.arange(SITE)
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
        self._headers = words[starts[:, None] + _HEADER].tolist()
        self._bases: Sequence[int] = ()
        self._products: list[list[int]] = []
        self._ready = self.on(gpu.memory.stream)

    def on(self, stream: Any) -> list[tuple[int, ...] | None]:
        """The arguments of each kernel's launch. None stands for a product."""
        functions, handle = self._gpu.functions, stream.ptr
        return [
            (functions[program], blocks, 1, 1, width, height, 1, 0, handle, parameters, 0) if program else None
            for (program, blocks, width, height), parameters in zip(
                self._headers, count(self._parameters.ctypes.data, 8), strict=False
            )
        ]

    def point_at(self, bases: Sequence[int]) -> None:
        if bases != self._bases:
            self._words[self._pointers] = np.array(bases)[self._base_numbers] + self._offsets
            self._bases, self._products = bases, self._words[self._product_words].tolist()

    def run(self, ready: Sequence[tuple[int, ...] | None] | None = None, first_product: int = 0) -> None:
        """All the launches, unless some that `on` gave are `ready`. Their stream must be the current one."""
        launch, products = self._gpu.cupy.cuda.driver.launchKernel, iter(self._products[first_product:])
        multiply = self._gpu.blas.multiplier() if self._products else None
        for arguments in self._ready if ready is None else ready:
            if arguments:
                launch(*arguments)
            else:
                multiply(next(products))  # type: ignore[misc]

    def run_part(self, start: int, stop: int) -> None:
        self.run(self._ready[start:stop], self._ready[:start].count(None))
