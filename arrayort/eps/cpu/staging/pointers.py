"""Staged addresses, and the loads and stores through them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from arrayort.eps.cpu.staging.values import Operand, Staged

if TYPE_CHECKING:
    from arrayort.eps.cpu.staging.builder import Builder


@dataclass(eq=False, slots=True)
class Pointer:
    """An address of `element`s. Indices count elements. A mask keeps an access to the lanes that exist."""

    builder: Builder
    name: str
    element: str

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, index: Operand) -> Pointer:
        name = self.builder.assign(f"getelementptr {self.element}, {self}, {self.builder.integer(index)}")
        return Pointer(self.builder, name, self.element)

    def __getitem__(self, index: Operand) -> Staged:
        return Staged(self.builder, self.builder.assign(f"load {self.element}, {self + index}"), self.element)

    def __setitem__(self, index: Operand, value: Staged) -> None:
        self.builder.emit(f"store {value}, {self + index}")

    def unless(self, condition: Staged, other: Pointer) -> Pointer:
        return Pointer(self.builder, self.builder.assign(f"select {condition}, {other}, {self}"), self.element)

    def cast(self, element: str) -> Pointer:
        return Pointer(self.builder, self.name, element)

    def load(self, index: Operand = 0, mask: Staged | None = None) -> Staged:
        """A vector, with zeros in the lanes that are masked off."""
        zero = self.builder.vector(0, self.element)
        if mask is None:
            return zero.derive(f"load {zero.type}, {self + index}, align 1")
        return zero.derive(self._masked("load", zero.type, self + index, mask, zero))

    def store(self, index: Operand, value: Staged, mask: Staged | None = None) -> None:
        if mask is None:
            self.builder.emit(f"store {value}, {self + index}, align 1")
        else:
            self.builder.emit(self._masked("store", "void", value, self + index, mask))

    def gather(self, stride: Staged, mask: Staged | None = None) -> Staged:
        zero = self.builder.vector(0, self.element)
        return zero.derive(self._masked("gather", zero.type, self._spread(stride), self._all_or(mask), zero))

    def gather_at(self, offsets: Staged) -> Staged:
        zero, addresses = self.builder.vector(0, self.element), self._plus(offsets)
        return zero.derive(self._masked("gather", zero.type, addresses, self._all_or(None), zero))

    def prefetch(self) -> None:
        """Prefetches into the second-level cache. Any address is safe."""
        hints = (self.builder.integer(hint, "i32") for hint in (0, 2, 1))
        self.builder.emit(self.builder.external("llvm.prefetch.p0", "void", self, *hints))

    def _spread(self, stride: Staged) -> Staged:
        return self._plus(self.builder.lane_numbers("i64") * stride)

    def _plus(self, offsets: Staged) -> Staged:
        return offsets.derive(f"getelementptr {self.element}, {self}, {offsets}", "ptr")

    def _all_or(self, mask: Staged | None) -> Staged:
        return self.builder.vector(1, "i1") if mask is None else mask

    def _masked(self, access: str, result: str, *arguments: Staged | Pointer) -> str:
        lanes = self.builder.lanes
        addresses = "p0" if access in ("load", "store") else f"v{lanes}p0"
        name = (
            f"llvm.masked.{access}.v{lanes}{self.element.replace('float', 'f32').replace('double', 'f64')}.{addresses}"
        )
        return self.builder.external(name, result, *arguments)
