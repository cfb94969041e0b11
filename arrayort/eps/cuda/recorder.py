"""Writes launches down so that the table itself holds each kernel's one parameter, ready for the driver."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32, UINT32
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.recorder import Fold, Recorder, Refusal
from arrayort.compiler.symbols import repeated
from arrayort.compiler.tensor import POSITIONS, Tensor
from arrayort.compiler.untraceable import Untraceable
from arrayort.eps.cuda import primitives
from arrayort.eps.cuda.formulas import WalkType
from arrayort.eps.cuda.geometry import THREADS, Divisor, ceil_div
from arrayort.eps.cuda.programs import CUBLAS, ArrayType, program_number
from arrayort.eps.cuda.walks import Walk
from arrayort.errors import Fail

# The words that begin a launch. The parameter begins at SITE, by which a kernel names itself in the fault flag.
PROGRAM, BLOCKS, WIDTH, HEIGHT, SITE = range(5)
_MOST_WORDS = 4096 // 8  # Of a kernel's parameters.
_MOST_BLOCKS = 2**31 - 1


class Settings(NamedTuple):
    fault_flag: int = 0  # Its address.
    use_tf32: bool = False
    prefer_nhwc: bool = False
    multiplies_bfloat16: bool = True


@repeated
def _multiplier(divisor: int, shift: int) -> int:
    """`n // divisor` is `((n * multiplier >> 64) + n) >> shift` for all n below 2**63. As a signed word."""
    multiplier = divisor and ((2**shift - divisor) << 64) // divisor + 1
    return multiplier - (multiplier >> 63 << 64)


@repeated
def _float_bits(number: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.array(number, FLOAT32).view(UINT32))


class CudaRecorder(Recorder):
    most_extent = 160  # So that the operands of a formula fit a kernel's parameters.

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def launch(
        self,
        kernel: str,
        blocks: int,
        threads: tuple[int, int],
        variant: dict[str, DType | int],
        refusal: Refusal | None = None,
        **arguments: Any,
    ) -> None:
        """Of kernels/KERNEL.cu, which gets `variant` as constants, and `arguments` as the members of its parameter.

        An argument is a Walk, a Tensor or None, an int, a float, a Divisor, or a tuple of numbers or of divisors. A
        kernel with a `refusal` also gets `flag`. If it reports a value there, the run ends with `refusal(value)`.
        """
        if not blocks:
            return
        if blocks > _MOST_BLOCKS:
            raise Fail(f"{kernel} needs {blocks} blocks, but a grid has at most {_MOST_BLOCKS}")
        start = len(self.words)
        if refusal is not None:
            self.refusals[start], arguments["flag"] = (self.operation, refusal), self.settings.fault_flag
        self.words += (0, blocks, *threads, 0)
        kinds = tuple([(name, self._write(argument)) for name, argument in arguments.items()])
        if len(self.words) - start - SITE > _MOST_WORDS:
            raise Untraceable("a kernel would have more operands than a launch can pass")
        self.kernels.append((start, partial(program_number, kernel, tuple(variant.items()), kinds)))
        self.starts.append(start)

    def each(self, kernel: str, count: int, variant: dict[str, DType | int], **arguments: Any) -> None:
        """Launches at least `count` threads, and passes `count` too."""
        self.launch(kernel, ceil_div(count, THREADS), (THREADS, 1), variant, count=count, **arguments)

    def call_cublas(self, *arguments: Tensor | int) -> None:
        start = len(self.words)
        self.words += (CUBLAS, 0, 0, 0, 0)
        for argument in arguments:
            self._write(argument)
        self.starts.append(start)

    def _write(self, argument: Any) -> Hashable:
        """Appends its words, and returns its type."""
        if isinstance(argument, Tensor):
            self.write_pointer(argument)
            return argument.dtype
        if isinstance(argument, Walk):
            return self._write_walk(argument)
        if isinstance(argument, Divisor):
            shift = (argument.value - 1).bit_length()
            self.words += (argument.value, _multiplier(argument.value, shift), shift)
            return "Divisor"
        if isinstance(argument, tuple):
            (kind,) = {self._write(member) for member in argument}
            return ArrayType(kind, len(argument))
        if isinstance(argument, float):
            self.words.append(_float_bits(argument))
            return "Real"
        self.words.append(0 if argument is None else argument + 0)
        return "Nothing" if argument is None else "int64"

    def _write_walk(self, walk: Walk) -> WalkType:
        formula, target, bundles = walk
        for x in (*formula.inputs, *filter(None, [target])):
            self._write(x.offset if x.buffer is POSITIONS else x)
        self.words += formula.numbers
        for *inner, outermost in bundles.values():
            for size, strides in inner:
                self.words += strides
                self._write(Divisor(size))
            self.words += outermost.strides or (0,)
        inputs = tuple([None if x.buffer is POSITIONS else x.dtype for x in formula.inputs])
        ranks = tuple([(name, len(axes)) for name, axes in bundles.items()])
        stored = None if target is None else target.dtype
        return WalkType(formula.expression, inputs, len(formula.numbers), stored, ranks)

    def map(self, out: Tensor, formula: Formula) -> None:
        primitives.map_into(out, formula)

    def reduce(self, fold: Fold, formula: Formula, axes: Shape, epilogue: Formula) -> Tensor:
        return primitives.reduce(self, fold, formula, axes, epilogue)

    def scan(self, fold: Fold, formula: Formula, axis: int) -> Tensor:
        return primitives.scan(self, fold, formula, axis)

    def select(self, x: Tensor, count: int, largest: bool) -> Tensor:
        return primitives.select(x, count, largest)

    def scatter(self, formula: Formula) -> None:
        primitives.scatter(self, formula)

    def check(self, formula: Formula, refusal: Refusal) -> None:
        primitives.check(self, formula, refusal)
