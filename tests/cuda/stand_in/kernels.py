"""Raw kernels, which the simulator runs."""

from functools import partial

from tests.cuda import simulator
from tests.cuda.stand_in import device
from tests.cuda.stand_in.arrays import ndarray, operand


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.name = code, name

    def __call__(self, grid, block, args):
        if not all(isinstance(part, tuple) for part in (grid, block, args)):
            raise TypeError("grid, block and args must be tuples")
        passed = [simulator.Memory(operand(x)) if isinstance(x, ndarray) else x for x in args]
        device.enqueue(partial(simulator.launch, self.code, self.name, grid, block, passed))
