"""What a kernel computes at each position: an expression, which is compiled in, and the operands of one launch."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from arrayort.array.checks import Shape
from arrayort.array.protocol import DType
from arrayort.compiler.tensor import Tensor


class Instruction(NamedTuple):
    """`name` is that of a NumPy ufunc, or one of these:

    erf, where, cast   as on arrays
    constant           `detail` is its bits
    number             the formula's number `detail`
    input              the element of the formula's input `detail`
    load               the element of input `detail` that lies as much further on as the operand says
    result             in an epilogue: the value that the kernel has just computed
    store, or store_ and a ufunc's name: puts or folds the second operand where `load` would read
    require            refuses the second operand, and so ends the run, unless the first is true
    """

    name: str
    dtype: DType
    operands: tuple[int, ...] = ()  # Positions of earlier instructions.
    detail: int = 0


class Expression(NamedTuple):
    """Instructions in order; the last one gives the value. An expression holds no sizes, so it serves all shapes."""

    instructions: tuple[Instruction, ...]

    @property
    def dtype(self) -> DType:
        return self.instructions[-1].dtype

    @property
    def cost(self) -> int:
        return sum([cost_of(instruction.name) for instruction in self.instructions])


class Formula(NamedTuple):
    expression: Expression
    shape: Shape
    inputs: tuple[Tensor, ...] = ()  # Each input has the formula's shape.
    numbers: tuple[
        int, ...
    ] = ()  # The bits of the constants that are passed at run time, so that layers share kernels.

    @property
    def dtype(self) -> DType:
        return self.expression.dtype

    @property
    def is_one_value(self) -> bool:
        """Whether the formula computes nothing, and only passes on an input, a constant or a kernel's result."""
        return len(self.expression.instructions) == 1

    def viewed(self, shape: Shape, view: Callable[[Tensor], Tensor]) -> "Formula":
        """The same formula on views of its inputs. `view` must give each input the new `shape`."""
        return Formula(self.expression, shape, tuple(map(view, self.inputs)), self.numbers)

    def reshape(self, shape: Shape) -> "Formula":
        return self.viewed(shape, lambda x: x.reshape(shape))

    def transpose(self, order: Shape | list[int]) -> "Formula":
        return self.viewed(tuple([self.shape[axis] for axis in order]), lambda x: x.transpose(order))

    def part(self, axis: int, start: int, size: int) -> "Formula":
        shape = (*self.shape[:axis], size, *self.shape[axis:][1:])
        return self.viewed(shape, lambda x: x.part(axis, start, size))


@cache
def _single(name: str, dtype: DType) -> Expression:
    return Expression((Instruction(name, dtype),))


def reading(x: Tensor) -> Formula:
    return Formula(_single("input", x.dtype), x.shape, (x,))


def no_epilogue(shape: Shape, dtype: DType) -> Formula:
    return Formula(_single("result", dtype), shape)


_COSTS = {
    **dict.fromkeys(("constant", "number", "result"), 0),
    **dict.fromkeys(("divide", "sqrt", "load"), 4),
    **dict.fromkeys(("floor_divide", "remainder", "fmod", "exp", "expm1", "log", "log1p", "erf", "tanh"), 16),
    **dict.fromkeys(("sin", "cos", "tan", "sinh", "cosh", "arcsin", "arccos", "arctan"), 24),
    **dict.fromkeys(("arcsinh", "arccosh", "arctanh", "logaddexp", "power"), 40),
}


def cost_of(name: str) -> int:
    """The cost of an instruction, counted in additions."""
    return _COSTS.get(name, 1)
