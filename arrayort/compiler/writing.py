"""Writes terms out as a formula. Views sink to the tensors beneath them, where they are only strides."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from arrayort.array.checks import Shape
from arrayort.array.dtypes import BOOL, FLOAT_TYPES, INT32, INT64, UINT32, UINT64
from arrayort.array.protocol import Array, DType
from arrayort.compiler.formula import Expression, Formula, Instruction
from arrayort.compiler.recorder import Recorder
from arrayort.compiler.symbols import repeated
from arrayort.compiler.tensor import POSITIONS, Buffer, Tensor, dense_strides, reshaped_strides
from arrayort.compiler.terms import Deferred, Gathered, Known, Mapped, Scalar, Term, Viewed
from arrayort.compiler.views import View, inverse_order

# The views between a term and the formula's shape, the nearest first. A broadcast between maps has no term.
_Path: TypeAlias = tuple[tuple[View, Viewed | None], ...]

# Floats that let LLVM simplify a kernel, and so are compiled in. Any other number is a run-time argument.
_COMPILED_IN = frozenset((0, 0.5, 1, -1, 2, 3, 6, 255, np.inf, -np.inf))
_UNSIGNED: dict[DType, DType] = {INT32: UINT32, INT64: UINT64}


class Blocked(Exception):
    def __init__(self, term: Viewed) -> None:
        self.term = term


class FormulaWriter:
    """Stored terms become the formula's inputs, and other terms its instructions.

    `values` has, for each of the given terms, the position of the instruction that computes it.
    """

    def __init__(self, recorder: Recorder, terms: Sequence[Term]) -> None:
        self._recorder, self._shape = recorder, terms[0].shape
        self._instructions: dict[Instruction, int] = {}
        self._inputs: list[Tensor] = []
        self._numbers: list[int] = []
        self._written: dict[Term, list[tuple[_Path, int]]] = {}
        self.guides: list[Tensor] = []  # Tensors whose strides suggest an order in memory for the result.
        self.deferred: Deferred | None = None
        self._deferred_at: list[Tensor] = []  # Each view of the deferred result, as if the result lay in C order.
        self.values = [self._value(term, ()) for term in terms]

    def formula(self) -> Formula:
        return Formula(Expression(tuple(self._instructions)), self._shape, tuple(self._inputs), tuple(self._numbers))

    def ending_in(self, name: str, dtype: DType, *operands: int) -> Formula:
        self._append(name, dtype, *operands)
        return self.formula()

    def storing(self, name: str) -> Formula:
        """A scatter's formula. The first term must be a gather, whose load becomes a store of the second term."""
        kept = list(self._instructions)
        load = kept[self.values[0]]
        kept[self.values[0]] = Instruction("constant", load.dtype)
        kept.append(Instruction(name, load.dtype, (*load.operands, self.values[1]), load.detail))
        return self.formula()._replace(expression=Expression(tuple(kept)))

    def epilogue(self) -> Formula | None:
        """The formula in the deferred kernel's shape.

        None unless each of that kernel's results is read exactly once.
        """
        if self.deferred is None or len(self._deferred_at) > 1 or "load" in [i.name for i in self._instructions]:
            return None
        result, shape = self._deferred_at[0], self.deferred.shape
        if result.size != self.deferred.size or not result.transpose(result.memory_order).is_in_c_order:
            return None
        inputs = [View("reshape", shape).of(x.transpose(result.memory_order)) for x in self._inputs]
        return None if None in inputs else self.formula()._replace(shape=shape, inputs=tuple(filter(None, inputs)))

    def from_deferred(self, values: Tensor) -> Tensor:
        """The epilogue's values, back in the formula's shape."""
        order = self._deferred_at[0].memory_order
        return values.reshape(tuple([self._shape[axis] for axis in order])).transpose(inverse_order(order))

    def _append(self, name: str, dtype: DType, *operands: int, detail: int = 0) -> int:
        return self._instructions.setdefault(Instruction(name, dtype, operands, detail), len(self._instructions))

    def _value(self, term: Term, path: _Path) -> int:
        written = self._written.setdefault(term, [])
        for earlier, value in written:
            if earlier == path:
                return value
        written.append((path, value := self._new_value(term, path)))
        return value

    def _operand(self, term: Term, shape: Shape, path: _Path) -> int:
        if isinstance(term, Scalar):
            return self._value(term, ())
        return self._value(term, path if term.shape == shape else ((View("broadcast", shape), None), *path))

    def _new_value(self, term: Term, path: _Path) -> int:
        if isinstance(term, Scalar):
            return self._constant(term.value)
        if (tensor := term.tensor) is not None:
            self.guides.append(tensor := _sunk(tensor, path))
            return self._append("input", term.dtype, detail=self._input(tensor))
        if isinstance(term, Mapped):
            return self._append(term.function, term.dtype, *[self._operand(x, term.shape, path) for x in term.operands])
        if isinstance(term, Viewed):
            return self._value(term.operands[0], ((term.view, term), *path))
        if isinstance(term, Gathered):
            return self._gather(term, path)
        assert isinstance(term, Deferred)
        self._deferred_at.append(_sunk(Tensor(None, Buffer(), term.dtype, term.shape, dense_strides(term.shape)), path))
        self.deferred = term
        return self._append("result", term.dtype)

    def _input(self, tensor: Tensor) -> int:
        for number, earlier in enumerate(self._inputs):
            if earlier.buffer is tensor.buffer and earlier.form == tensor.form:
                return number
        self._inputs.append(tensor)
        return len(self._inputs) - 1

    def _constant(self, value: Array) -> int:
        bits = value.view(f"i{value.itemsize}").item()
        if _is_compiled_in(value):
            return self._append("constant", value.dtype, detail=int(bits))
        return self._number(bits, value.dtype)

    def _number(self, bits: int, dtype: DType) -> int:
        self._numbers.append(bits)
        return self._append("number", dtype, detail=len(self._numbers) - 1)

    def _gather(self, term: Gathered, path: _Path) -> int:
        source = term.source.tensor
        assert source is not None
        reach = sum([source.shape[axis] * abs(source.strides[axis]) for axis in term.indexed])
        dtype = INT32 if reach < 2**31 and all(source.shape[axis] < 2**31 for axis in term.indexed) else INT64
        strides = [0 if axis is None else source.strides[axis] for axis in term.walked]
        guide, shift, offsets, guide_count = strides.copy(), 0, [], len(self.guides)
        for axis, index in zip(term.indexed, term.operands, strict=True):
            stride = source.strides[axis]
            for own, size in enumerate(index.shape):
                guide[own] = guide[own] if size == 1 else max(guide[own], abs(stride))
            if index.tensor is not None and index.tensor.buffer is POSITIONS:  # An `arange`: only changes strides.
                steps = index.tensor.broadcast_to(term.shape).strides
                strides = [mine + step * stride for mine, step in zip(strides, steps, strict=True)]
                shift += index.tensor.offset * stride
                continue
            position = self._operand(index, term.shape, path)
            position = position if index.dtype == dtype else self._append("cast", dtype, position)
            if index.known is not Known.WHEN_RECORDED:
                position = self._within(position, source.shape[axis], dtype)
            offsets.append(
                position if stride == 1 else self._append("multiply", dtype, position, self._number(stride, dtype))
            )
        offset = offsets[0] if offsets else self._append("constant", dtype)
        for other in offsets[1:]:
            offset = self._append("add", dtype, offset, other)
        start = _sunk(source.restrided(term.shape, tuple(strides), shift), path)
        self.guides[guide_count:] = _guide(source.restrided(term.shape, tuple(guide)), path)
        self._inputs.append(start)
        return self._append("load", term.dtype, offset, detail=len(self._inputs) - 1)

    def _within(self, index: int, size: int, dtype: DType) -> int:
        """Makes a negative index positive, and clamps it: even an index that failed its check must stay in the axis."""
        unsigned, append = _UNSIGNED[dtype], self._append
        index, wrapped = append("cast", unsigned, index), append("add", dtype, index, self._number(size, dtype))
        # As an unsigned number, a negative index is larger than its wrapped form.
        index = append("minimum", unsigned, index, append("cast", unsigned, wrapped))
        return append("cast", dtype, append("minimum", unsigned, index, self._number(size - 1, unsigned)))


@repeated
def _is_compiled_in(value: Array) -> bool:
    return value.dtype == BOOL or (value.dtype in FLOAT_TYPES and value.item() in _COMPILED_IN)


def _sunk(tensor: Tensor, path: _Path) -> Tensor:
    for view, term in path:
        moved = view.of(tensor)
        if moved is None:
            assert term is not None
            raise Blocked(term)
        tensor = moved
    return tensor


def _guide(tensor: Tensor, path: _Path) -> list[Tensor]:
    """Applies the path's views to a guide. A guide is only advice, so it is dropped if a reshape would need a copy."""
    for view, _ in path:
        if view.kind == "reshape" and reshaped_strides(tensor.shape, tensor.strides, view.shape) is None:
            return []
        tensor = view.of(tensor) or tensor
    return [tensor]
